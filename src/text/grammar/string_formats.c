#include "text/grammar/string_formats.h"

#include "base/arithmetic.h"

// RFC 3339, without the year 0 and leap seconds.
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define LEAP_YEAR "(\\d\\d" FOURTH "|" FOURTH "00)"
#define MONTH_AND_DAY \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" MONTH_AND_DAY "|" LEAP_YEAR "-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOUR_AND_MINUTE ")"

#define COUNT "\\d{1,6}"
#define CLOCK_SPAN "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define CALENDAR_SPAN "(" COUNT "Y(" COUNT "M(" COUNT "D)?)?|" COUNT "M(" COUNT "D)?|" COUNT "D)"
#define DURATION "P(" CALENDAR_SPAN "(" CLOCK_SPAN ")?|" CLOCK_SPAN "|" COUNT "W)"

// RFC 1123, and RFC 5321 without quotes and address literals.
#define LABEL "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
#define HOSTNAME "(" LABEL "\\.)*[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
#define ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define EMAIL ATOM "(\\." ATOM ")*@(" LABEL "\\.)+[A-Za-z]{2,63}"

// RFC 2673, and RFC 4291 in hexadecimal alone.
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define HEX "[0-9A-Fa-f]"
#define GROUP HEX "{1,4}"
#define AROUND_GAP(before, after) "|(" GROUP ":){" #before "}(:|(:" GROUP "){1," #after "})"
#define IPV6                                                                                 \
    "((" GROUP ":){7}(:|" GROUP ")|:(:|(:" GROUP "){1,7})" AROUND_GAP(1, 6) AROUND_GAP(2, 5) \
        AROUND_GAP(3, 4) AROUND_GAP(4, 3) AROUND_GAP(5, 2) AROUND_GAP(6, 1) ")"

// RFC 3986, with a host's name or a path after the scheme.
#define PATH_CHARACTER "([\\w.~!$&'()*+,;=:@-]|%" HEX HEX ")"
#define SEGMENTS "(/" PATH_CHARACTER "*)*"
#define QUERY "(" PATH_CHARACTER "|[/?])*"
#define URI                                                                                        \
    "[a-z][a-z0-9+.-]{0,31}:(//" LABEL "(\\." LABEL ")*(:\\d{1,5})?|" PATH_CHARACTER "+)" SEGMENTS \
    "(\\?" QUERY ")?(#" QUERY ")?"

static const trv_string_format formats[] = {
    {"date", "^" DATE "$", UINT32_MAX},
    {"time", "^" TIME "$", UINT32_MAX},
    {"date-time", "^" DATE "T" TIME "$", UINT32_MAX},
    {"duration", "^" DURATION "$", UINT32_MAX},
    {"email", "^" EMAIL "$", 254},
    {"hostname", "^" HOSTNAME "$", 253},
    {"ipv4", "^" IPV4 "$", UINT32_MAX},
    {"ipv6", "^" IPV6 "$", UINT32_MAX},
    {"uri", "^" URI "$", UINT32_MAX},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$", UINT32_MAX},
};

const trv_string_format *trv_string_format_find(trv_string name) {
    for (size_t i = 0; i < TRV_COUNT_OF(formats); i++) {
        if (trv_string_is(name, formats[i].name)) {
            return &formats[i];
        }
    }
    return NULL;
}
