"""`cuferry generate`: descriptions of a header's structs, for the C++ library."""
