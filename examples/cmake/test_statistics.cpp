// Compares each function with the standard library's answer.
#include <numeric>
#include <random>
#include <string>

#include "statistics.h"

int main(int count, char** words) {
    std::mt19937 random;
    std::vector<int> values(50000);
    for (int& value : values) value = int(random() % 1000) - 300;

    if (count > 1 && words[1] == std::string("tally")) {
        std::map<int, int> expected;
        for (int value : values) expected[value]++;
        return tally(values) != expected;
    }
    std::vector<int> expected(values.size());
    std::partial_sum(values.begin(), values.end(), expected.begin());
    return running_totals(values) != expected;
}
