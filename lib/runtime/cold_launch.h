/* A launch whose kernel is not at hand. */
#pragma once

#include "runtime/context.h"

/* Does what the context's `miss` says, and gives the route for this launch. */
ks_status ksi_route_miss(ks_context *context, const ksi_request *request, ks_stream stream,
                         ksi_route *route);
