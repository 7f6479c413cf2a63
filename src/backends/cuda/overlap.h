/* The setting `overlap`: making each kernel wait for its predecessor at its first instruction, so
 * that a graph may start it early. It is done on the PTX, for a whole module or not at all. Outside
 * a graph's programmatic edge the wait returns at once. These files need no CUDA header. */
#ifndef HK_BACKENDS_CUDA_OVERLAP_H
#define HK_BACKENDS_CUDA_OVERLAP_H

#include "backends/cuda/image.h"

/* It is in the recipe of a key, so change it whenever the rewriting changes. */
#define HK_CUDA_OVERLAP_RECIPE "overlap=1"
/* It ends the generated text of a build whose kernels all wait first. */
#define HK_CUDA_OVERLAP_MARK "\n/* hkcache: each kernel first waits for its predecessor. */\n"

/* Appends the rewritten PTX to `out`. False if the module cannot be made safe. */
bool hk_cuda_ptx_make_waiting(hk_cuda_span ptx, hk_text *out);

#endif
