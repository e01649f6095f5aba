#include "data/streamed/image_decoder.h"

#include <fmt/core.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
#include <optional>
// clang-format on

namespace cnnbench {
namespace {

// On x86-64, C code has unwind tables too, so an exception can pass through the library.
[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw BadImage(message.data());
}

// After these warnings the library would go on with grey in place of the lost data.
void judge_jpeg_warning(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  if (level < 0 &&
      (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE)) {
    throw_jpeg_error(jpeg);
  }
}

void limit_jpeg_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMaxJpegScans) {
    throw BadImage(fmt::format("it has more than the limit of {} scans", kMaxJpegScans));
  }
}

[[noreturn]] void throw_png_error(png_structp /*png*/, png_const_charp message) {
  throw BadImage(message);
}

// Adobe's programs store the inks inverted.
void inks_to_light(std::vector<uint8_t>& pixels, size_t bytes, bool is_inverted) {
  const int flip = is_inverted ? 0 : 255;
  for (size_t at = 0; at < bytes; at += kPixelBytes) {
    for (int c = 0; c < 3; ++c) {
      pixels[at + c] = (pixels[at + c] ^ flip) * (pixels[at + 3] ^ flip) / 255;
    }
  }
}

}  // namespace

// It gives the stored values, as TensorFlow and Pillow do: it applies no gamma, leaves out alpha,
// and keeps the upper byte of 16 bits.
class PngReader {
 public:
  explicit PngReader(std::string_view encoded) : unread_(encoded) {
    png_set_read_fn(png_, &unread_, [](png_structp png, png_bytep bytes, size_t count) {
      std::string_view& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (unread.copy(reinterpret_cast<char*>(bytes), count) < count) {
        throw BadImage("it is cut short");
      }
      unread.remove_prefix(count);
    });
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() { png_read_info(png_, info_); }
  size_t height() const { return png_get_image_height(png_, info_); }
  size_t width() const { return png_get_image_width(png_, info_); }

  void read_pixels(uint8_t** rows) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_filler(png_, 0, PNG_FILLER_AFTER);
    png_read_image(png_, rows);
  }

 private:
  std::string_view unread_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error,
                                            [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

struct ImageDecoder::State {
  jpeg_decompress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_jpeg_scans};
  std::optional<PngReader> png;
  std::vector<uint8_t> pixels;
  std::vector<JSAMPROW> rows;

  uint8_t** make_rows(size_t count, size_t row_bytes) {
    pixels.resize(std::max(pixels.size(), count * row_bytes));
    rows.resize(count);
    for (size_t row = 0; row < count; ++row) {
      rows[row] = &pixels[row * row_bytes];
    }
    return rows.data();
  }
};

ImageDecoder::ImageDecoder() : state_(std::make_unique<State>()) {
  state_->jpeg.err = jpeg_std_error(&state_->errors);
  state_->errors.error_exit = throw_jpeg_error;
  state_->errors.emit_message = judge_jpeg_warning;
}

ImageDecoder::~ImageDecoder() {
  jpeg_destroy_decompress(&state_->jpeg);
}

PixelWindow ImageDecoder::open(std::string_view encoded) {
  jpeg_decompress_struct& jpeg = state_->jpeg;
  std::optional<PngReader>& png = state_->png;
  // Tables must not carry over from the last image, or a result would depend on the thread.
  jpeg_destroy_decompress(&jpeg);
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &state_->progress;
  png.reset();
  if (encoded.starts_with("\x89PNG")) {
    png.emplace(encoded).read_header();
  } else if (encoded.starts_with("\xFF\xD8")) {
    jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(encoded.data()), encoded.size());
    jpeg_read_header(&jpeg, TRUE);
  } else {
    throw BadImage(encoded.empty() ? "it is empty" : "it is neither a JPEG nor a PNG");
  }
  const int64_t height = png ? png->height() : jpeg.image_height;
  const int64_t width = png ? png->width() : jpeg.image_width;
  if (height * width > kMaxImagePixels || std::max(height, width) > kMaxImageSide) {
    throw BadImage(fmt::format("{} x {} is past the limit of {} pixels, or {} on a side", width,
                               height, kMaxImagePixels, kMaxImageSide));
  }
  return {0, 0, static_cast<int>(height), static_cast<int>(width)};
}

PixelView ImageDecoder::decode(PixelWindow window) {
  State& state = *state_;
  if (state.png) {
    const size_t row_bytes = state.png->width() * kPixelBytes;
    state.png->read_pixels(state.make_rows(state.png->height(), row_bytes));
    return {&state.pixels[window.top * row_bytes + size_t{kPixelBytes} * window.left], row_bytes};
  }
  jpeg_decompress_struct& jpeg = state.jpeg;
  const bool has_inks = jpeg.num_components == 4;
  jpeg.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBX;
  jpeg.dct_method = JDCT_IFAST;
  jpeg_start_decompress(&jpeg);
  // The library widens the columns to whole blocks. One more on each side gives the edge its
  // neighbours' colours.
  JDIMENSION left = std::max(window.left - 1, 0);
  JDIMENSION width = std::min<JDIMENSION>(window.left + window.width + 1, jpeg.output_width) - left;
  jpeg_crop_scanline(&jpeg, &left, &width);
  const size_t row_bytes = size_t{width} * kPixelBytes;
  state.make_rows(window.height, row_bytes);
  jpeg_skip_scanlines(&jpeg, window.top);
  for (JDIMENSION done = 0; done < state.rows.size();) {
    const JDIMENSION rows = jpeg_read_scanlines(&jpeg, &state.rows[done], window.height - done);
    if (rows == 0) {
      throw BadImage("it has fewer rows than its header says");
    }
    done += rows;
  }
  if (has_inks) {
    inks_to_light(state.pixels, row_bytes * window.height, jpeg.saw_Adobe_marker != 0);
  }
  return {&state.pixels[size_t{kPixelBytes} * (window.left - left)], row_bytes};
}

}  // namespace cnnbench
