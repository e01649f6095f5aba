// Intel's oneDNN for Windows runs on Microsoft's OpenMP, vcomp140. A second pool of threads beside
// it would make small models several times slower. So our kernels are compiled with GCC's OpenMP
// but not linked with its library, and these functions send its calls to Microsoft's pool.
#include <climits>
#include <mutex>

extern "C" {

void _vcomp_fork(int is_parallel, int argument_count, void* function, ...);
void _vcomp_set_num_threads(int threads);
void _vcomp_barrier();

// Zero threads means the default. A false `if` clause arrives as one thread.
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned /*flags*/) {
  if (threads > 1) {
    _vcomp_set_num_threads(static_cast<int>(threads));
  }
  _vcomp_fork(threads != 1 ? 1 : 0, 1, reinterpret_cast<void*>(body), data);
}

void GOMP_barrier() {
  _vcomp_barrier();
}

// A reduction of several values adds them between these two calls.
static std::mutex reduction_mutex;

void GOMP_atomic_start() {
  reduction_mutex.lock();
}

void GOMP_atomic_end() {
  reduction_mutex.unlock();
}

// vcomp140 is OpenMP 2.0, which has neither a limit on threads nor places to bind them to.
int omp_get_thread_limit() {
  return INT_MAX;
}

int omp_get_num_places() {
  return 0;
}

int omp_get_place_num_procs(int /*place*/) {
  return 0;
}

void omp_get_place_proc_ids(int /*place*/, int* /*ids*/) {}

}  // extern "C"
