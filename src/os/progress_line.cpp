#include "os/progress_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "os/terminal.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

struct Activity {
  std::string text{};
  std::optional<double> seconds_left{};
  Stopwatch since_start{};
};

struct Screen {
  std::mutex mutex;
  std::vector<Activity> activities;  // one for each ProgressLine, with the innermost last
  std::string drawn;
  bool is_hidden = false;
  bool is_inside_line = false;  // the last text had no line end
};

Screen screen;

// The old line is covered with spaces, because a Windows console shows escape sequences as they
// are. The cursor rests at the start, so that an echoed ^C is covered too. The caller holds the
// screen's mutex.
void draw_line(const std::string& line) {
  if (line != screen.drawn) {
    const std::string cover(screen.drawn.size() - std::min(screen.drawn.size(), line.size()), ' ');
    write_text(stderr, "\r" + line + cover + "\r");
    screen.drawn = line;
  }
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return whole < 100 ? fmt::format("[{} s] ", whole)
                     : fmt::format("[{}:{:02}] ", whole / 60, whole % 60);
}

// A line that wrapped could not be rewritten, so the activity is cut to fit.
std::string line_of(const Activity& activity, double seconds) {
  constexpr int kUsualColumns = 80;
  const int columns = terminal_columns();
  const int width = (columns > 0 ? columns : kUsualColumns) - 1;
  const double left = activity.seconds_left.value_or(0) - activity.since_start.seconds();
  const std::string start = clock_text(seconds);
  const std::string end = left > 0 ? time_left_text(left) : "";
  const auto room = width - std::ssize(start) - std::ssize(end);
  return room > 0 ? fmt::format("{}{:.{}}{}", start, printable(activity.text), room, end) : "";
}

void paint_until(const std::future<void>& stop) {
  constexpr std::chrono::milliseconds kFirstPause(500);
  constexpr std::chrono::milliseconds kPause(200);
  const Stopwatch stopwatch;
  for (auto pause = kFirstPause; stop.wait_for(pause) == std::future_status::timeout;
       pause = kPause) {
    const std::scoped_lock lock(screen.mutex);
    const auto innermost = std::find_if(screen.activities.rbegin(), screen.activities.rend(),
                                        [](const Activity& one) { return !one.text.empty(); });
    const bool shows =
        innermost != screen.activities.rend() && !screen.is_hidden && !screen.is_inside_line;
    draw_line(shows ? line_of(*innermost, stopwatch.seconds()) : "");
  }
}

}  // namespace

ProgressLine::ProgressLine(const std::string& activity) : is_on_terminal_(is_terminal(stderr)) {
  if (!is_on_terminal_) {
    return;
  }
  const std::scoped_lock lock(screen.mutex);
  depth_ = screen.activities.size();
  screen.activities.push_back({activity});
  if (depth_ == 0) {
    // If no thread can be started, the task is deferred and never runs.
    painter_ =
        std::async(std::launch::async | std::launch::deferred, paint_until, stop_.get_future());
  }
}

// The painter ends when `painter_` is destroyed, and has nothing to draw until then.
ProgressLine::~ProgressLine() {
  if (is_on_terminal_) {
    const std::scoped_lock lock(screen.mutex);
    screen.activities.pop_back();
    draw_line("");
    stop_.set_value();
  }
}

void ProgressLine::show(const std::string& activity, std::optional<double> seconds_left) {
  if (is_on_terminal_) {
    const std::scoped_lock lock(screen.mutex);
    screen.activities.at(depth_) = {activity, seconds_left};
    since_shown_ = {};
    if (activity.empty()) {
      draw_line("");
    }
  }
}

// A pipe may lead to the same terminal a moment later, so then the line waits for the painter.
bool write_above_progress(std::FILE* stream, std::string_view text) {
  if (text.empty()) {
    return true;
  }
  const std::scoped_lock lock(screen.mutex);
  const std::string line = screen.drawn;
  draw_line("");
  if (!write_text(stream, text)) {
    return false;
  }
  screen.is_inside_line = !text.ends_with('\n');
  if (!line.empty() && !screen.is_inside_line && is_terminal(stream)) {
    draw_line(line);
  }
  return true;
}

void hide_progress() {
  const std::scoped_lock lock(screen.mutex);
  screen.is_hidden = true;
  draw_line("");
}

std::string time_left_text(double seconds) {
  if (seconds < 100) {
    return fmt::format(", about {:.0f} s left", std::max(seconds, 1.0));
  }
  return seconds < 6000 ? fmt::format(", about {:.0f} min left", seconds / 60)
                        : fmt::format(", about {:.1f} h left", seconds / 3600);
}

}  // namespace cnnbench::os
