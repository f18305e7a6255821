// Written by `cuferry generate`, with:
//   --type Scene
//   --length Polygon.pieces=count
#pragma once

#include <cuferry/describe.h>

#include "shapes.h"

CUFERRY_BEGIN_DESCRIPTIONS

template struct cf::describe<Scene, 32,
    cf::member<&Scene::floor, cf::at<offsetof(Scene, floor), 0, 16>>,
    cf::member<&Scene::focus, cf::at<offsetof(Scene, focus), 16, 8>, cf::one>,
    cf::member<&Scene::tagged, cf::at<offsetof(Scene, tagged), 24, 8>, cf::one>>;

template struct cf::describe<Square, 16,
    cf::member<&Shape::id, cf::at<offsetof(Shape, id), 8, 4>>,
    cf::member<&Square::side, cf::at<offsetof(Square, side), 12, 4>>>;

template struct cf::describe<Shape, 16,
    cf::member<&Shape::id, cf::at<offsetof(Shape, id), 8, 4>>,
    cf::derived<Polygon, Square>>;

template struct cf::describe<Tagged, 8,
    cf::derived<Polygon>>;

template struct cf::describe<Polygon, 32,
    cf::member<&Shape::id, cf::at<offsetof(Shape, id), 8, 4>>,
    cf::member<&Polygon::count, cf::at<offsetof(Polygon, count), 20, 4>>,
    cf::member<&Polygon::pieces, cf::at<offsetof(Polygon, pieces), 24, 8>,
               cf::length<&Polygon::count>>>;

CUFERRY_END_DESCRIPTIONS
