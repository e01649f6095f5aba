#include "data/streamed/preprocessor.h"

#include <gmock/gmock.h>

#include <cstdio>
#include <cstring>
// clang-format off
#include <jpeglib.h>
// clang-format on

#include "tests/support/mutations.h"

namespace cnnbench {
namespace {

// `value(y, x, c)` gives the bytes.
std::string jpeg_of(int height, int width, J_COLOR_SPACE colours, bool is_progressive,
                    const auto& value) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  uint8_t* bytes = nullptr;
  unsigned long size = 0;  // NOLINT: the library's type
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = height;
  jpeg.image_width = width;
  jpeg.in_color_space = colours;
  jpeg.input_components = colours == JCS_CMYK ? 4 : 3;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 95, TRUE);
  if (is_progressive) {
    jpeg_simple_progression(&jpeg);
  }
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> row(size_t{1} * width * jpeg.input_components);
  for (int y = 0; y < height; ++y) {
    for (int i = 0; i < std::ssize(row); ++i) {
      row[i] = value(y, i / jpeg.input_components, i % jpeg.input_components);
    }
    uint8_t* rows = row.data();
    jpeg_write_scanlines(&jpeg, &rows, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

std::string noisy_jpeg(int height, int width, bool is_progressive) {
  return jpeg_of(height, width, JCS_RGB, is_progressive,
                 [](int y, int x, int c) { return kernels::random_bits(y, 3 * x + c) % 256; });
}

std::vector<uint8_t> preprocessed(const std::string& encoded, const Preprocessing& settings,
                                  uint64_t key = 0) {
  std::vector<uint8_t> image(size_t{1} * settings.height * settings.width * settings.channels);
  Preprocessor(settings).run({.bytes = encoded, .image_bytes = encoded.size()}, key, image.data());
  return image;
}

TEST(ImageDecoding, AWindowIsThatPartOfTheWholeImage) {
  for (const bool is_progressive : {false, true}) {
    const std::string encoded = noisy_jpeg(70, 90, is_progressive);
    ImageDecoder of_whole;
    const PixelView whole = of_whole.decode(of_whole.open(encoded));
    ImageDecoder decoder;
    for (uint64_t key = 0; key < 200; ++key) {
      Draws draws(key);
      const PixelWindow window = training_crop(decoder.open(encoded), {}, 1, 1, draws).window;
      const PixelView part = decoder.decode(window);
      for (int y = 0; y < window.height; ++y) {
        ASSERT_EQ(std::memcmp(part.first + y * part.row_bytes,
                              whole.first + (window.top + y) * whole.row_bytes +
                                  size_t{kPixelBytes} * window.left,
                              size_t{kPixelBytes} * window.width),
                  0)
            << key;
      }
    }
  }
}

TEST(ImageDecoding, AdobesInksBecomeLight) {
  const std::string encoded = jpeg_of(8, 8, JCS_CMYK, false, [](int, int, int c) {
    return std::array{255, 128, 0, 204}[c];
  });
  using testing::AllOf, testing::Ge, testing::Le;
  EXPECT_THAT(preprocessed(encoded, {}),
              testing::ElementsAre(AllOf(Ge(202), Le(206)), AllOf(Ge(100), Le(104)), Le(2)));
}

TEST(ImageDecoding, MutationsAreDecodedOrRefused) {
  for (const bool is_progressive : {false, true}) {
    support::fuzz<BadImage>(noisy_jpeg(20, 30, is_progressive), [](const std::string& bytes) {
      preprocessed(bytes, {8, 8, 3, true, true}, bytes.size());
    });
  }
}

// The images are grey ramps, so a value tells where it came from. They are resized to 22 x 38, and
// the crop starts at row 1 and column 9.
TEST(Preprocessing, EvaluationReadsTensorFlow1sPositions) {
  const std::vector<uint8_t> down = preprocessed(
      jpeg_of(60, 100, JCS_RGB, false, [](int y, int, int) { return 4 * y; }), {20, 20, 1});
  const std::vector<uint8_t> across = preprocessed(
      jpeg_of(60, 100, JCS_RGB, false, [](int, int x, int) { return 2 * x; }), {20, 20, 1});
  for (size_t i = 0; i < 20; ++i) {
    EXPECT_NEAR(down[21 * i], 4.0 * (i + 1) * 60 / 22, 2);
    EXPECT_NEAR(across[21 * i], 2.0 * (i + 9) * 100 / 38, 2);
  }
}

TEST(Preprocessing, TrainingCropsKeepTheOriginalsBounds) {
  int flips = 0;
  double least = 1;
  for (uint64_t key = 0; key < 2000; ++key) {
    Draws draws(key);
    const std::array boxes = {Box{0.4F, 0.4F, 0.6F, 0.6F}};
    const Crop crop = training_crop({0, 0, 375, 500}, boxes, 4, 4, draws);
    const auto [top, left, height, width] = crop.window;
    ASSERT_TRUE(top >= 0 && left >= 0 && top + height <= 375 && left + width <= 500);
    EXPECT_NEAR(1.0 * width / height, 1.04, 0.3);
    least = std::min(least, height * width / (375.0 * 500));
    flips += crop.columns[0] > crop.columns[1] ? 1 : 0;
  }
  EXPECT_NEAR(least, 0.052, 0.003);
  EXPECT_NEAR(flips, 1000, 100);
}

TEST(Preprocessing, AnyShapeOfImageWorks) {
  for (const auto& [height, width] : {std::pair{1, 1}, {1, 300}, {300, 2}, {3, 3}}) {
    const std::string grey =
        jpeg_of(height, width, JCS_RGB, false, [](int, int, int) { return 128; });
    for (uint64_t key = 0; key < 20; ++key) {
      EXPECT_THAT(preprocessed(grey, {5, 7, 3, key > 0}, key), testing::Each(128));
    }
  }
}

}  // namespace
}  // namespace cnnbench
