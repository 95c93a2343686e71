// The chat page: chat.html, built into the program.
#ifndef TRIVET_APPS_SERVER_PAGE_H
#define TRIVET_APPS_SERVER_PAGE_H

#include "server/exchange.h"

void answer_page(const exchange *current);

#endif
