#include "tinyldp/fleet.h"

tinyldp_status tinyldp_fleet_frames(const tinyldp_randomizer *randomizer,
                                    const tinyldp_fleet *fleet, uint32_t period,
                                    tinyldp_generator *generator, uint8_t *frames,
                                    size_t capacity) {
    if (randomizer == NULL || randomizer->metric == NULL || fleet == NULL) {
        return TINYLDP_BAD_ARGUMENT;
    }
    const size_t frame_bytes = tinyldp_frame_bytes(randomizer->metric);
    tinyldp_input input;
    input.data_bytes = (size_t)randomizer->metric->input_bytes;
    for (size_t i = 0; i < fleet->devices; i++) {
        input.value = fleet->values ? fleet->values[i] : 0;
        input.group = fleet->groups ? fleet->groups[i] : 0;
        input.missing = fleet->missing ? fleet->missing[i] != 0 : false;
        input.data = fleet->data ? fleet->data + i * input.data_bytes : NULL;
        input.secret = fleet->secrets ? fleet->secrets + i * TINYLDP_SECRET_BYTES : NULL;
        const tinyldp_status status =
            tinyldp_frame(randomizer, &input, period, false, generator, frames, capacity);
        if (status != TINYLDP_OK) {
            return status;
        }
        frames += frame_bytes;
        capacity -= frame_bytes;
    }
    return TINYLDP_OK;
}
