#include "pictures.h"

#include <libexif/exif-data.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdio>
#include <cstring>
// It needs FILE.
#include <jpeglib.h>
// It needs the one above.
#include <jerror.h>

#include "../errors.h"
#include "../volumes/image_axes.h"

namespace ingot::cli {
namespace {

/// Of a JPEG file, or of a block that begins with "Exif". 1 is upright.
int exif_orientation(std::string_view bytes) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(bytes.data()),
                              std::min<size_t>(bytes.size(), UINT_MAX)),
      exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get())) : 1;
}

Tensor upright(const Tensor& stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const int64_t rows = stored.dims()[0], columns = stored.dims()[1], channels = stored.dims()[2];
  const bool transposes = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  Tensor turned(stored.dtype(), {transposes ? columns : rows, transposes ? rows : columns, channels});
  const size_t pixel = channels * size_of(stored.dtype());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t y = flips_rows ? rows - 1 - row : row, x = flips_columns ? columns - 1 - column : column;
      std::memcpy(turned.data() + (transposes ? x * rows + y : y * columns + x) * pixel,
                  stored.data() + (row * columns + column) * pixel, pixel);
    }
  }
  return turned;
}

struct PngReader {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* cause) { fail("expected a PNG file, found damage: {}", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);

  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
};

}  // namespace

Tensor decode_png(std::string_view bytes) {
  PngReader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  png_set_read_fn(png, &bytes, [](png_structp from, png_bytep to, size_t count) {
    std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(from));
    if (rest.copy(reinterpret_cast<char*>(to), count) < count) png_error(from, "it is cut short");
    rest.remove_prefix(count);
  });
  png_read_info(png, info);
  png_set_expand(png);
  if (std::endian::native == std::endian::little) png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const int64_t height = png_get_image_height(png, info);
  const Tensor picture(png_get_bit_depth(png, info) == 16 ? DType::U16 : DType::U8,
                       {height, png_get_image_width(png, info), png_get_channels(png, info)});
  std::vector<png_bytep> rows(height);
  for (int64_t row = 0; row < height; ++row) rows[row] = picture.data<png_byte>() + row * png_get_rowbytes(png, info);
  png_read_image(png, rows.data());
  png_read_end(png, info);
  png_uint_32 length = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &length, &exif) == 0) return picture;
  return upright(picture, exif_orientation(std::string("Exif\0\0", 6).append(reinterpret_cast<char*>(exif), length)));
}

Tensor decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = [](j_common_ptr common) {
    std::array<char, JMSG_LENGTH_MAX> cause{};
    common->err->format_message(common, cause.data());
    fail("expected a JPEG file, found damage: {}", cause.data());
  };
  // After most warnings the library makes up what is missing.
  errors.emit_message = [](j_common_ptr common, int level) {
    const int code = common->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR) common->err->error_exit(common);
  };
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&jpeg, jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space == JCS_CMYK) fail("expected a grey or RGB picture, found CMYK");
  jpeg_start_decompress(&jpeg);
  const Tensor picture(DType::U8, {jpeg.output_height, jpeg.output_width, jpeg.output_components});
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = picture.data<JSAMPLE>() + size_t{jpeg.output_scanline} * jpeg.output_width * jpeg.output_components;
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  return upright(picture, exif_orientation(bytes));
}

Tensor picture_for(const Tensor& picture, const TensorInfo& input) {
  const int64_t rows = picture.dims()[0], columns = picture.dims()[1], stored = picture.dims()[2];
  const int64_t colours = stored < 3 ? 1 : 3, pixels = rows * columns;
  std::string axes = image_axes(input);
  if (axes == "ZYX") {  // an image without a batch
    const auto is_few = [](const TensorInfo::Extent& extent) { return extent.value && *extent.value <= 4; };
    axes = is_few(input.shape->back()) && !is_few(input.shape->front()) ? "YXC" : "CYX";
  }
  const size_t channel_axis = axes.find('C'), size = size_of(picture.dtype());
  const int64_t wanted = channel_axis == axes.npos ? 1 : (*input.shape)[channel_axis].value.value_or(colours);
  if (wanted > 4) fail("input '{}' takes {} channels, which no picture has", input.name, wanted);
  const bool has_alpha = stored > colours, wants_alpha = wanted % 2 == 0;

  Dims dims;
  for (const char axis : axes) dims.push_back(axis == 'Y' ? rows : axis == 'X' ? columns : axis == 'C' ? wanted : 1);
  const Tensor result(picture.dtype(), dims);
  constexpr uint16_t kOpaque = UINT16_MAX;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const auto sample = [&](int64_t channel) { return picture.data() + (pixel * stored + channel) * size; };
    if (has_alpha && !wants_alpha && std::memcmp(sample(colours), &kOpaque, size) != 0)
      fail("expected an opaque picture, since input '{}' has no channel for alpha, found transparency", input.name);
    if (colours == 3 && wanted < 3 && std::memcmp(sample(0), sample(1), 2 * size) != 0)
      fail("expected a grey picture, since input '{}' has one channel, found colours", input.name);
    for (int64_t channel = 0; channel < wanted; ++channel) {
      const bool is_alpha = wants_alpha && channel == wanted - 1;
      const void* from = sample(is_alpha ? stored - 1 : std::min(channel, colours - 1));
      std::memcpy(result.data() + (axes.back() == 'C' ? pixel * wanted + channel : channel * pixels + pixel) * size,
                  is_alpha && !has_alpha ? &kOpaque : from, size);
    }
  }
  return result;
}

}  // namespace ingot::cli
