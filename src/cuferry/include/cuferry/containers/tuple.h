// cf::tuple. Include <cuferry/containers.h> for it.
#pragma once

namespace cf {

// A plain struct with the members _0, _1 and so on, up to 16 of them.
template <class... T>
struct tuple;

// clang-format off
#define CUFERRY_TO_0(F)
#define CUFERRY_TO_1(F) CUFERRY_TO_0(F) F(1)
#define CUFERRY_TO_2(F) CUFERRY_TO_1(F) F(2)
#define CUFERRY_TO_3(F) CUFERRY_TO_2(F) F(3)
#define CUFERRY_TO_4(F) CUFERRY_TO_3(F) F(4)
#define CUFERRY_TO_5(F) CUFERRY_TO_4(F) F(5)
#define CUFERRY_TO_6(F) CUFERRY_TO_5(F) F(6)
#define CUFERRY_TO_7(F) CUFERRY_TO_6(F) F(7)
#define CUFERRY_TO_8(F) CUFERRY_TO_7(F) F(8)
#define CUFERRY_TO_9(F) CUFERRY_TO_8(F) F(9)
#define CUFERRY_TO_10(F) CUFERRY_TO_9(F) F(10)
#define CUFERRY_TO_11(F) CUFERRY_TO_10(F) F(11)
#define CUFERRY_TO_12(F) CUFERRY_TO_11(F) F(12)
#define CUFERRY_TO_13(F) CUFERRY_TO_12(F) F(13)
#define CUFERRY_TO_14(F) CUFERRY_TO_13(F) F(14)
#define CUFERRY_TO_15(F) CUFERRY_TO_14(F) F(15)
#define CUFERRY_PARAMETER(i) , class T##i
#define CUFERRY_ARGUMENT(i) , T##i
#define CUFERRY_MEMBER(i) T##i _##i;
#define CUFERRY_TUPLE(last)                                 \
    template <class T0 CUFERRY_TO_##last(CUFERRY_PARAMETER)> \
    struct tuple<T0 CUFERRY_TO_##last(CUFERRY_ARGUMENT)> { T0 _0; CUFERRY_TO_##last(CUFERRY_MEMBER) };
CUFERRY_TUPLE(0) CUFERRY_TUPLE(1) CUFERRY_TUPLE(2) CUFERRY_TUPLE(3)
CUFERRY_TUPLE(4) CUFERRY_TUPLE(5) CUFERRY_TUPLE(6) CUFERRY_TUPLE(7)
CUFERRY_TUPLE(8) CUFERRY_TUPLE(9) CUFERRY_TUPLE(10) CUFERRY_TUPLE(11)
CUFERRY_TUPLE(12) CUFERRY_TUPLE(13) CUFERRY_TUPLE(14) CUFERRY_TUPLE(15)

}  // namespace cf
// clang-format on
