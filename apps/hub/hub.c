// Finds a model on this machine.
#include "hub/hub.h"

#include <unistd.h>

#include "report.h"

static bool offline;

const option hub_options[] = {
    {0, "offline", NULL, "Never use the network", .flag = &offline},
    {0},
};

trv_status find_model(const char *name, model_need need, const char **out_path) {
    (void)need;
    *out_path = name;
    return access(name, F_OK) == 0 ? TRV_OK : fail_system("cannot open %s", name);
}
