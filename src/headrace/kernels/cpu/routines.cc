// Compiles the files of simd/ once for each instruction set. They have no include guards for that reason.

#include "headrace/kernels/cpu/routines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <ranges>
#include <type_traits>

#include "headrace/kernels/cpu/int4_tables.h"

// The dot product is chosen apart from the target, since Highway's own target for it leaves out Cascade Lake.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#ifndef __x86_64__
#define HWY_COMPILE_ONLY_STATIC
#endif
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
#include "headrace/kernels/cpu/simd/amx-inl.h"
#include "headrace/kernels/cpu/simd/amx-linear-inl.h"
#include "headrace/kernels/cpu/simd/amx-attention-inl.h"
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
  const HeadRoutines heads = {kQueryRows, head_bytes<Math>, remember<Math>, attend<Math>};
  return {.blocks = {Math::kTileRows, kVectorBlockRows},
          .words = words_for<Math>,
          .packed_bytes = packed_bytes<Form>,
          .pack = pack<Form>,
          .select = select<Form>,
          .unpack = unpack<Form>,
          .prepare = prepare<Math>,
          .multiply = multiply<Form>,
          .peak = peak<Math>,
          .kept = heads,
          .passing = heads,
          .score = score<Math>};
}

template <class Int8Math>
Routines routines() {
  return {.fp32 = products<Whole<FloatMath>>(),
          .int8 = products<Whole<Int8Math>>(),
          .bf16 = products<Halved<Bf16Halves>>(),
          .int4 = products<Halved<Int4Halves<Ungrouped<Int8Math>>>>(),
          .fp32_pages = {store_tokens<float>, attend_pages<float>, attend_causally<float>},
          .bf16_pages = {store_tokens<Narrow>, attend_pages<Narrow>, attend_causally<Narrow>},
          .int8_pages = {store_tokens<int8_t>, attend_pages<int8_t>, nullptr},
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

#if HWY_TARGET == HWY_AVX3
Routines routines_with_matrices() {
  Routines all = routines<DotMath>();
  all.int8.multiply = multiply_on_matrices<Whole<DotMath>>;
  all.int4.multiply = multiply_on_matrices<Halved<Int4Halves<DotMath>>>;
  for (ProductRoutines* quantised : {&all.int8, &all.int4}) {
    quantised->blocks = {kSquareSide, kBlockRows};
    quantised->peak = peak_of_matrices;
    quantised->passing = {kSquareSide, bf16_head_bytes, remember_bf16, attend_bf16};
  }
  return all;
}
#endif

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
    case Isa::amx:
      return N_AVX3::routines_with_matrices();
#elif HWY_ARCH_ARM_A64
    case Isa::dotprod:
      return HWY_STATIC_DISPATCH(routines)<HWY_STATIC_DISPATCH(DotMath)>();
#endif
    default:
      return HWY_STATIC_DISPATCH(routines)<HWY_STATIC_DISPATCH(PairMath)>();
  }
}

}  // namespace headrace::cpu
#endif
