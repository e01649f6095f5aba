#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Decides which output of a model stands for which folder of images.
namespace cnnbench {

// The folders' names in the order of the model's outputs. A background class has an empty name. The
// names are made printable, since a checkpoint stores them as JSON, which must be UTF-8.
using ClassNames = std::vector<std::string>;

constexpr const char* kSortingAdvice =
    " Sort the images into class folders, each named for its class.";

// Reads the file of --class_names, which must name each of the model's `outputs`.
ClassNames read_class_names(const std::string& path, int64_t outputs);

// Numbers the sorted classes of `folder`, from 1 if the model has room for a background class. If
// the weights were not trained on these folders, and an accuracy is asked for, `must_be_all`
// refuses any count but the model's own.
ClassNames number_classes(ClassNames found, const std::string& folder, int64_t outputs,
                          bool must_be_all);

}  // namespace cnnbench
