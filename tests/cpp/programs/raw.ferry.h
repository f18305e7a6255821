// Written by `cuferry generate`, with:
//   --type Cell
//   --type Node
//   --type Table
//   --type Sparse
//   --type Person
//   --type Cursor
//   --type 'app::Buffer<float, 1>'
//   --type Slice
//   --type Pool
//   --length Cell.neighbours=count
//   --length Table.widths=rows
//   --length Table.cells=rows
//   --length 'Table.cells[i]=widths[i]'
//   --length 'Table.corners[i]=rows + i'
//   --length 'Sparse.offsets=shape.rows + 1'
//   --length 'Sparse.values=offsets[shape.rows]'
//   --length 'Sparse.dense=shape.rows * shape.columns'
//   --length Person.scores=scores_size
//   --length Person.blob.bytes=size
//   --length Cursor.begin=size
//   --length Cursor.end=0
//   --length 'app::Buffer<float, 1>.data_=size_ + 1'
//   --length Slice.rest=size
//   --shallow Person.cookie
#pragma once

#include <cuferry/describe.h>

#include "raw.h"

CUFERRY_BEGIN_DESCRIPTIONS

template struct cf::describe<Cell, 24,
    cf::member<&Cell::count, cf::at<offsetof(Cell, count), 0, 4>>,
    cf::member<&Cell::neighbours, cf::at<offsetof(Cell, neighbours), 8, 8>,
               cf::length<&Cell::count>>,
    cf::member<&Cell::total, cf::at<offsetof(Cell, total), 16, 8>>>;

template struct cf::describe<Node, 16,
    cf::member<&Node::value, cf::at<offsetof(Node, value), 0, 8>>,
    cf::member<&Node::next, cf::at<offsetof(Node, next), 8, 8>, cf::one>>;

template struct cf::describe<Table, 40,
    cf::member<&Table::rows, cf::at<offsetof(Table, rows), 0, 4>>,
    cf::member<&Table::widths, cf::at<offsetof(Table, widths), 8, 8>, cf::length<&Table::rows>>,
    cf::member<&Table::cells, cf::at<offsetof(Table, cells), 16, 8>, cf::length<&Table::rows>,
               cf::element<&Table::widths, cf::index<0>>>,
    cf::member<&Table::corners, cf::at<offsetof(Table, corners), 24, 16>,
               cf::plus<cf::length<&Table::rows>, cf::index<0>>>>;

template struct cf::describe<Sparse, 32,
    cf::member<&Sparse::shape, cf::at<offsetof(Sparse, shape), 0, 8>>,
    cf::member<&Sparse::offsets, cf::at<offsetof(Sparse, offsets), 8, 8>,
               cf::plus<cf::length<&Sparse::shape, &Sparse::Shape::rows>, cf::length<1>>>,
    cf::member<&Sparse::values, cf::at<offsetof(Sparse, values), 16, 8>,
               cf::element<&Sparse::offsets, cf::length<&Sparse::shape, &Sparse::Shape::rows>>>,
    cf::member<&Sparse::dense, cf::at<offsetof(Sparse, dense), 24, 8>,
               cf::times<cf::length<&Sparse::shape, &Sparse::Shape::rows>, cf::length<&Sparse::shape, &Sparse::Shape::columns>>>>;

template struct cf::describe<Person, 64,
    cf::member<&Person::name, cf::at<offsetof(Person, name), 0, 8>, cf::text>,
    cf::member<&Person::note, cf::at<offsetof(Person, note), 8, 8>, cf::text>,
    cf::bits<unsigned int, 128, 3> /* flags */,
    cf::bits<unsigned int, 131, 5> /* scores_size */,
    cf::member<&Person::scores, cf::at<offsetof(Person, scores), 24, 8>,
               cf::bits<unsigned int, 131, 5>>,
    cf::member<&Person::cookie, cf::at<offsetof(Person, cookie), 32, 8>, cf::shallow>,
    cf::member<&Person::whole, cf::at<offsetof(Person, whole), 40, 4>>,
    cf::member<&Person::part, cf::at<offsetof(Person, part), 40, 4>>,
    cf::member<&Person::blob, cf::at<offsetof(Person, blob), 48, 16>>>;

template struct cf::describe<Cursor, 24,
    cf::member<&Cursor::size, cf::at<offsetof(Cursor, size), 0, 4>>,
    cf::member<&Cursor::begin, cf::at<offsetof(Cursor, begin), 8, 8>, cf::length<&Cursor::size>>,
    cf::member<&Cursor::end, cf::at<offsetof(Cursor, end), 16, 8>, cf::length<0>>>;

template struct cf::describe<app::Buffer<float, 1>, 16,
    cf::member<&app::Buffer<float, 1>::size_,
               cf::at<__builtin_offsetof(app::Buffer<float, 1>, size_), 0, 4>>,
    cf::member<&app::Buffer<float, 1>::data_,
               cf::at<__builtin_offsetof(app::Buffer<float, 1>, data_), 8, 8>,
               cf::plus<cf::length<&app::Buffer<float, 1>::size_>, cf::length<1>>>>;

template struct cf::describe<Slice, 16,
    cf::member<&Slice::size, cf::at<offsetof(Slice, size), 0, 4>>,
    cf::member<&Slice::rest, cf::at<offsetof(Slice, rest), 8, 8>, cf::length<&Slice::size>>>;

template struct cf::describe<Pool, 1048576,
    cf::member<&Pool::nodes, cf::at<offsetof(Pool, nodes), 0, 1048576>>>;

template struct cf::describe<Sparse::Shape, 8,
    cf::member<&Sparse::Shape::rows, cf::at<offsetof(Sparse::Shape, rows), 0, 4>>,
    cf::member<&Sparse::Shape::columns, cf::at<offsetof(Sparse::Shape, columns), 4, 4>>>;

template struct cf::describe<cf::member_type<&Person::blob>, 16,
    cf::member<&cf::member_type<&Person::blob>::size,
               cf::at<offsetof(cf::member_type<&Person::blob>, size), 0, 4>>,
    cf::member<&cf::member_type<&Person::blob>::bytes,
               cf::at<offsetof(cf::member_type<&Person::blob>, bytes), 8, 8>,
               cf::length<&cf::member_type<&Person::blob>::size>>>;

CUFERRY_END_DESCRIPTIONS
