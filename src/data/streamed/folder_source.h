#pragma once

#include "data/streamed/class_names.h"
#include "data/streamed/image_source.h"

// A folder of images has a folder for each class. A folder with no images is no class.
namespace cnnbench {

// The images of a split, and what was found beside them and is not read.
struct OpenedSplit {
  ImageSourcePointer source{};
  int64_t unread_images = 0;
  std::string note{};  // names what is not read
};

// Whether a file exists, and has the name or the first bytes of an image.
bool is_image_file(const std::string& path);

// Returns the sorted names of the classes in the folder, which may be none.
ClassNames classes_in(const std::string& folder);

// An image's label is the place of its class in `classes`. It refuses a class that is not there,
// and validation images of which too many are not read.
OpenedSplit folder_source(const std::string& folder, const ClassNames& classes, Split split);

// An accuracy may leave out this share of the images, and no more.
constexpr double kMaxUnreadShare = 0.01;

// Returns all images in the folder and below it, each with the label zero.
OpenedSplit unlabelled_source(const std::string& folder);

// Whether there is an image in the folder or below it. `depth` is that of the folder itself.
bool holds_images(const std::string& folder, int depth = 1);

}  // namespace cnnbench
