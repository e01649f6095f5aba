// The real cuBLASLt cannot start without a GPU, and cuDNN then silently leaves out the engines that
// call it: FFT and non-fused Winograd, which take most of an old card's workspace. `plan --card`
// loads this library in its place, so that cuDNN plans them too. Nothing can run with it.
//
// These are the calls that must give an answer. Every other call succeeds and does nothing.
#include <cublasLt.h>
#include <cuda_runtime_api.h>

size_t cublasLtGetVersion() {
  return CUBLAS_VERSION;
}

size_t cublasLtGetCudartVersion() {
  return CUDART_VERSION;
}

// Every GEMM gets one algorithm, which needs no workspace. With none, cuDNN would still leave out
// its non-fused Winograd engines.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  results[0] = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}
