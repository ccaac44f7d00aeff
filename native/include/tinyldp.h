/* tinyldp: local differential privacy for small devices. Include this header alone. */
#ifndef TINYLDP_H
#define TINYLDP_H

#include "tinyldp/frame.h"
#include "tinyldp/generator.h"
#include "tinyldp/metric.h"
#include "tinyldp/status.h"

#endif
