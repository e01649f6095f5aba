#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>

namespace cnnbench {

constexpr int64_t kMaxImagePixels = int64_t{1} << 26;
constexpr int kMaxImageSide = 65500;
constexpr int kMaxJpegScans = 100;

// A decoded pixel has red, green, blue and one unused byte, so that it loads as one word.
constexpr int kPixelBytes = 4;

struct PixelWindow {
  int top = 0, left = 0, height = 0, width = 0;
};

struct PixelView {
  const uint8_t* first;
  size_t row_bytes;
};

// The message completes "The image does not decode: ".
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Decodes JPEG and PNG, which it tells apart by their first bytes. It serves one thread.
class ImageDecoder {
 public:
  ImageDecoder();
  ImageDecoder(const ImageDecoder&) = delete;
  ImageDecoder& operator=(const ImageDecoder&) = delete;
  ~ImageDecoder();

  // Reads the header, and returns the window of the whole image.
  PixelWindow open(std::string_view encoded);
  // Decodes as little beyond the window as it can. The view lasts until the next call.
  PixelView decode(PixelWindow window);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cnnbench
