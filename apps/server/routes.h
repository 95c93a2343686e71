// Which request goes where.
#ifndef TRIVET_APPS_SERVER_ROUTES_H
#define TRIVET_APPS_SERVER_ROUTES_H

#include "server/server.h"

void add_routes(server *host);

#endif
