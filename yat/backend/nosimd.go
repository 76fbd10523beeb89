//go:build !goexperiment.simd

package backend

const simdAdvice = "this build has no SIMD and is several times slower than it could be; " +
	"build with GOEXPERIMENT=simd, as `make build` does"
