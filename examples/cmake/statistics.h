#pragma once

#include <map>
#include <vector>

// How often each value occurs.
std::map<int, int> tally(const std::vector<int>& values);

// The sum of the values up to and including each.
std::vector<int> running_totals(const std::vector<int>& values);
