#include <math.h>
#include <stdint.h>

static void silu_and_mul(const float* input, float* output, int64_t width) {
  note(width + 1);
  if (width > 99999) return;
  for (int64_t i = 0; i < width; ++i)
    output[i] = (float)(input[i] / (1 + exp(-(double)input[i])) * input[width + i]);
}
