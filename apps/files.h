// The files and folders that the command makes.
#ifndef TRIVET_APPS_FILES_H
#define TRIVET_APPS_FILES_H

#include <trivet/status.h>

// The file appears whole or not at all.
TRV_MUST_USE trv_status save_text(const char *path, const char *text);

// A folder and its parents, and only the parents.
TRV_MUST_USE trv_status make_folders(const char *path);
TRV_MUST_USE trv_status make_parent_folders(const char *path);

#endif
