//go:build goexperiment.simd

package backend

const simdAdvice = ""
