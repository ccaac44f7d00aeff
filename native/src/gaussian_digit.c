/* One digit of Gaussian noise: a discrete Gaussian with sigma = 12, by a scan of a whole table. */
#include "gaussian.h"

enum { LARGEST = 204, LISTED = 110 };

/* Entry j is 2^63 times the chance that the digit's size exceeds j. Each size's chance is the ideal
 * one times 1 - 160 / 2^63, rounded up, so even the rarest is never much less likely than it should
 * be. Sizes past LISTED round up to one part in 2^63 each, and need no entries.
 * device/tinyldp/mechanisms/gaussian_digit.py derives these numbers. */
static const uint64_t tails[LISTED] = {
    0x7bbe9f22074c47e9, 0x73436ab68bacfa9c, 0x6adeb61f1418426f, 0x629efce967d8a8fd,
    0x5a91f8eafd2c34f2, 0x52c45e15b1e4f80f, 0x4b419f14fc62beb5, 0x4413bc7b7e2b8409,
    0x3d431fccc907b751, 0x36d683278f4bb07f, 0x30d2e5c91f7b557f, 0x2b3b8d1b9bedf887,
    0x26121183e8bf6f4f, 0x215675b8d33cf1eb, 0x1d07471722644a85, 0x1921c5291a117e98,
    0x15a20e74db2df928, 0x1283509ba4f72b10, 0x0fbff9e281f21501, 0x0d51ea605399402d,
    0x0b32a3418238f2bf, 0x095b72d247a1c470, 0x07c59c48d868a829, 0x066a7a93f2af5ce7,
    0x05439dbc53ace963, 0x044ae2aca6748d53, 0x037a8570cc7feef6, 0x02cd2e30e9ed32e4,
    0x023df9553d31c225, 0x01c87b5d2189230f, 0x0168c10604376bee, 0x011b4c67765b0f7f,
    0x00dd0fa9306d72ca, 0x00ab65f064ba186a, 0x00840b14d337ecc7, 0x0065129d608238fe,
    0x004cde710b62f047, 0x003a159560a92530, 0x002b9b4020170070, 0x0020866f89bae5af,
    0x00181a2c62415db9, 0x0011be8a8ae7b8a7, 0x000cfa713d5bbcf7, 0x00096e2a978ad1d7,
    0x0006ceb307b6d67d, 0x0004e1bc1ea89ddb, 0x00037a530e479a61, 0x00027619590ca3ab,
    0x0001bafda4ef46ce, 0x00013562f8fbe4e9, 0x0000d6a5a58ab3dd, 0x000093ee7b3af1bb,
    0x0000654695a0a45b, 0x000044dfb73e0daa, 0x00002e86e979bc44, 0x00001f38b188313b,
    0x000014cfa65d30c2, 0x00000dc784e29d13, 0x00000910045fbcae, 0x000005eba5b87110,
    0x000003d7879ab5a5, 0x00000279f3b9f70c, 0x00000195e2674cdd, 0x000001021ee356ba,
    0x000000a30c43b0ac, 0x000000664ce86b10, 0x0000003fc102c989, 0x0000002776ce6d3a,
    0x00000018438daae1, 0x0000000ed1523c1a, 0x00000008fce721c8, 0x000000056a3a18a9,
    0x000000033d84ae57, 0x00000001ed071f21, 0x00000001230d0b71, 0x00000000aaa77dfa,
    0x0000000063622bdd, 0x00000000397c4cf4, 0x00000000210685ba, 0x0000000012d82f9b,
    0x000000000aae05ea, 0x000000000602f11a, 0x00000000035c5d82, 0x0000000001ddbb0a,
    0x00000000010776df, 0x0000000000904f88, 0x00000000004e81fd, 0x00000000002a6b60,
    0x000000000016c3b3, 0x00000000000c223c, 0x0000000000066c79, 0x00000000000360c2,
    0x000000000001c3bb, 0x000000000000ea75, 0x00000000000078f3, 0x0000000000003e10,
    0x0000000000001fb9, 0x0000000000001033, 0x0000000000000850, 0x0000000000000455,
    0x0000000000000256, 0x0000000000000157, 0x00000000000000d9, 0x000000000000009b,
    0x000000000000007c, 0x000000000000006d, 0x0000000000000066, 0x0000000000000062,
    0x0000000000000060, 0x000000000000005f,
};

uint32_t tinyldp_gaussian_digit(tinyldp_generator *generator) {
    const uint64_t word = generator->draw(generator);
    const uint64_t position = word >> 1;
    uint32_t size = 0;
    for (unsigned j = 0; j < LISTED; j++) {
        /* Both are below 2^63, so the top bit of the difference says which is less. */
        size += (uint32_t)((position - tails[j]) >> 32) >> 31;
    }
    size += tinyldp_below64(position, LARGEST - LISTED) & (LARGEST - LISTED - (uint32_t)position);
    const uint32_t negative = tinyldp_mask((uint32_t)word & 1);
    return (size ^ negative) - negative;
}
