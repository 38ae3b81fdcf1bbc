#include "cuda/codegen/source.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace ingot::cuda {

std::string_view value_type(DType dtype) {
  // A program's indices are named i0, i1 and so on, and may hide a signed type.
  constexpr std::array<std::string_view, 14> kNames = {"bool", "u8",         "ingot::i8", "u16",        "ingot::i16",
                                                       "u32",  "ingot::i32", "u64",       "ingot::i64", "f16",
                                                       "bf16", "f32",        "f64",       "e4m3"};
  return kNames.at(static_cast<size_t>(dtype));
}

std::string_view storage_type(DType dtype) { return value_type(dtype == DType::Bool ? DType::U8 : dtype); }

bool names_variable(std::string_view code, std::string_view name) {
  const auto joins = [&](size_t at) { return at < code.size() && (std::isalnum(code[at]) != 0 || code[at] == ':'); };
  for (size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    if (!joins(at - 1) && !joins(at + name.size())) return true;
  }
  return false;
}

std::string KernelSource::pointer(BufferId buffer) {
  const auto position = std::ranges::find(buffers_, buffer) - buffers_.begin();
  if (position == std::ssize(buffers_)) buffers_.push_back(buffer);
  return fmt::format("p{}", position);
}

std::string KernelSource::factor(float value) {
  factors_.push_back(value);
  return fmt::format("c{}", factors_.size() - 1);
}

std::string KernelSource::index(const Expr& expr) {
  constexpr int64_t kMostNarrow = INT32_MAX - (1 << 16);  // a last block or tile runs a little past the end
  wide_ |= expr.magnitude() > kMostNarrow;
  return expr.str();
}

void KernelSource::use_fault_flag() {
  if (!data_checks_) data_checks_.emplace();
}

std::string KernelSource::data_check(int number) { return "fired, " + check_number(number); }

std::string KernelSource::check_number(int number) {
  use_fault_flag();
  data_checks_->push_back(number);
  return fmt::format("w{}", data_checks_->size() - 1);
}

void KernelSource::accessor(std::string_view name, BufferId buffer) {
  members_ += fmt::format("INLINE void* {}() const {{ return {}; }}\n", name, pointer(buffer));
}

void KernelSource::constant(std::string_view name, int64_t value) {
  members_ += fmt::format("static constexpr int {} = {};\n", name, value);
}

void KernelSource::table(std::string_view name, const std::vector<int64_t>& values) {
  members_ += fmt::format("static INLINE constexpr int {}(int i) {{ return ", name);
  for (size_t i = 0; i + 1 < values.size(); ++i) members_ += fmt::format("i == {} ? {} : ", i, values[i]);
  members_ += fmt::format("{}; }}\n", values.back());
}

void KernelSource::extents(std::string_view name, const Shape& values) {
  members_ += fmt::format("INLINE u32 {}(int i = 0) const {{ return ", name);
  for (size_t i = 0; i + 1 < values.size(); ++i) members_ += fmt::format("i == {} ? {} : ", i, index(values[i]));
  members_ += fmt::format("{}; }}\n", index(values.back()));
}

KernelLaunch KernelSource::finish(KernelLaunch launch, std::string_view header, std::string_view call,
                                  int resident_blocks) const {
  std::string fields, maps;
  for (size_t i = 0; i < launch.maps.size(); ++i) maps += fmt::format(", const __grid_constant__ TensorMap map{}", i);
  for (size_t i = 0; i < buffers_.size(); ++i) fields += fmt::format("void* p{};\n", i);
  for (size_t i = 0; i < kernel_builder_.schedule.plan.max.size(); ++i)
    fields += fmt::format("alignas(8) Index s{};\n", i);
  for (size_t i = 0; i < factors_.size(); ++i) fields += fmt::format("alignas(8) f32 c{};\n", i);
  if (data_checks_) {
    fields += "FaultFlag* fault_flag;\n";
    for (size_t i = 0; i < data_checks_->size(); ++i) fields += fmt::format("alignas(8) u32 w{};\n", i);
  }
  fields += fmt::format("INLINE void raise(u32 fired) const {{ {} }}\n",
                        data_checks_ ? "if (fired != kNoFault) atomicMin(&fault_flag->first, fired);" : "");
  std::string reads = members_ + std::string(call) + ";";
  for (const TensorMapSpec& map : launch.maps)
    reads += to_string(map.extents) + to_string(map.strides) + map.start.str() + ";";
  for (int id = 0; id < std::ssize(kernel_builder_.schedule.plan.max); ++id) {
    if (names_variable(reads, fmt::format("s{}", id))) launch.sizes.push_back(id);
  }
  launch.data_checks = data_checks_;
  launch.buffers = buffers_;
  launch.factors = factors_;
  launch.module = kernel_builder_.add_source(fmt::format(
      "#include \"{}\"\nnamespace ingot {{\nstruct Problem : IndexMath<{}> {{\n{}{}}};\n"
      "extern \"C\" __global__ void __launch_bounds__({}, {}) {}(const __grid_constant__ Problem p{}) {{ {}; }}\n}}\n",
      header, wide_ ? "i64" : "i32", fields, members_, launch.threads, resident_blocks, launch.function, maps, call));
  return launch;
}

}  // namespace ingot::cuda
