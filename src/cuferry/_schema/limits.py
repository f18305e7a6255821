"""How large a type may be. Within these limits no size overflows, and no recursion runs deep."""

DEEPEST_NESTING = 100  # of structs, arrays and optionals by value, and of one annotation
MOST_MEMBERS = 16_000  # a pool's number must fit in a place
MOST_AXES = 32  # of a fixed array and of an Array, so that the two together suit NumPy
MOST_BYTES = 2**47  # a place has 48 bits of offset
MOST_ELEMENTS = 2**56  # of an Array or a Vector; no memory holds so many
MOST_ALTERNATIVES = 127  # of a variant, as of Arrow's unions
LONGEST_TUPLE = 16  # containers/tuple.h defines each length
