/* Lays a metric's inputs along one line: a block for each group, then "(none)". */
#include "mechanism.h"

uint32_t tinyldp_places(const tinyldp_metric *metric, uint32_t block, uint32_t none_width) {
    return metric->groups * block + (metric->optional ? none_width : 0);
}

void tinyldp_place_in_group(const tinyldp_metric *metric, const tinyldp_input *input,
                            uint32_t block, tinyldp_place *place) {
    const uint32_t groups = metric->groups;
    const uint32_t group = (uint32_t)input->group;
    const uint32_t none = tinyldp_mask(input->missing) & tinyldp_mask(metric->optional);
    if (groups > 1 && !metric->other_group) {
        place->known &= tinyldp_below(group, groups);
    }
    place->known |= none;
    place->start += tinyldp_min(group, groups - 1) * block;
    place->start = tinyldp_select(none, groups * block, place->start);
}

void tinyldp_place_label(const tinyldp_metric *metric, const tinyldp_input *input,
                         tinyldp_place *place) {
    /* Unless the metric is optional, a missing label is one more unlisted label. */
    const uint32_t label = (uint32_t)input->value | tinyldp_mask(input->missing);
    place->start = tinyldp_min(label, metric->labels - 1);
    place->known = tinyldp_below(label, metric->labels) | tinyldp_mask(metric->other);
    tinyldp_place_in_group(metric, input, metric->labels, place);
}
