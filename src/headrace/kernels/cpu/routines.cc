// Compiles the files of simd/ once for each instruction set. They have no include guards for that reason.

#include "headrace/kernels/cpu/routines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <type_traits>

#include "headrace/kernels/cpu/int4_tables.h"

// The dot product is chosen apart from the target, since Highway's own target for it leaves out Cascade Lake.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "headrace/kernels/cpu/routines.cc"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include <hwy/contrib/algo/find-inl.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::cpu::HWY_NAMESPACE {
namespace {

// Each uses those before it.
// clang-format off
#include "headrace/kernels/cpu/simd/vector-inl.h"
#include "headrace/kernels/cpu/simd/tile-inl.h"
#include "headrace/kernels/cpu/simd/peak-inl.h"
#include "headrace/kernels/cpu/simd/rows-inl.h"
#include "headrace/kernels/cpu/simd/panel-inl.h"
#include "headrace/kernels/cpu/simd/halved-inl.h"
#include "headrace/kernels/cpu/simd/int4-inl.h"
#include "headrace/kernels/cpu/simd/linear-inl.h"
#include "headrace/kernels/cpu/simd/memory-inl.h"
#include "headrace/kernels/cpu/simd/attention-inl.h"
#include "headrace/kernels/cpu/simd/paged-inl.h"
#include "headrace/kernels/cpu/simd/causal-inl.h"
#include "headrace/kernels/cpu/simd/nearby-inl.h"
#include "headrace/kernels/cpu/simd/delta-inl.h"
#include "headrace/kernels/cpu/simd/logits-inl.h"
#include "headrace/kernels/cpu/simd/sample-inl.h"
// clang-format on

// Attention has no halved form: its keys are packed anew for every input.
template <class Form>
ProductRoutines products() {
  using Math = typename Form::Math;
  return {.words = words_for<Math>,
          .packed_bytes = packed_bytes<Form>,
          .pack = pack<Form>,
          .select = select<Form>,
          .unpack = unpack<Form>,
          .prepare = prepare<Math>,
          .multiply = multiply<Form>,
          .peak = peak<Math>,
          .head_bytes = head_bytes<Math>,
          .remember = remember<Math>,
          .attend = attend<Math>,
          .score = score<Math>};
}

template <class Int8Math>
Routines routines() {
  return {.fp32 = products<Whole<FloatMath>>(),
          .int8 = products<Whole<Int8Math>>(),
          .bf16 = products<Halved<Bf16Halves>>(),
          .int4 = products<Halved<Int4Halves<Ungrouped<Int8Math>>>>(),
          .wide = {store_tokens<float>, attend_pages<float>, attend_causally<float>},
          .narrow = {store_tokens<Narrow>, attend_pages<Narrow>, attend_causally<Narrow>},
          .normalise = normalise,
          .activate = activate_row,
          .convolve = convolve_row,
          .attend_nearby = attend_nearby,
          .read_through = read_through,
          .rotate_head = rotate_head,
          .gated_delta = gated_delta,
          .summarise = summarise,
          .sample = sample};
}

}  // namespace
}  // namespace headrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu {

Routines routines_for(Isa isa) {
  switch (isa) {
#if HWY_ARCH_X86_64
    case Isa::avx2:
      return N_AVX2::routines<N_AVX2::QuadMath>();
    case Isa::avxvnni:
      return N_AVX2::routines<N_AVX2::DotMath>();
    case Isa::avx512:
      return N_AVX3::routines<N_AVX3::PairMath>();
    case Isa::vnni:
      return N_AVX3::routines<N_AVX3::DotMath>();
#endif
    default:
      return HWY_STATIC_DISPATCH(routines)<HWY_STATIC_DISPATCH(PairMath)>();
  }
}

}  // namespace headrace::cpu
#endif
