/* Programs wait for a key at their end, to keep a console window open. */
#pragma once
#include <stdio.h>

static inline int getch(void) { return getchar(); }
static inline int _getch(void) { return getchar(); }
static inline int getche(void) { return getchar(); }
static inline int _getche(void) { return getchar(); }
