package backend

import (
	"math"
	"runtime"

	"golang.org/x/sys/cpu"
)

// A Policy is all that the rest of yatbox knows about a backend. No other code asks which backend it has.
type Policy struct {
	// BatchTokens is how many tokens run at once. On a CPU they are few enough for a small model's activations
	// to stay in a core's cache, and enough for a large model's weights to be worth fetching.
	BatchTokens int
	// LogitsAtOnce bounds the logits that one launch computes.
	LogitsAtOnce int
	// TapeBytes bounds the matrix products that a batch keeps for its backward pass.
	TapeBytes int
	// CacheBytes bounds the state of the rows that one call generates at once.
	CacheBytes int
	// Parallel is how many launches run side by side. On a CPU, small programs do better that way than
	// each spread over every core.
	Parallel int

	// StepTokens is how many tokens a step of training needs to keep a GPU busy. It is 0 on a CPU.
	StepTokens int
	// TrainsInHalves says that there are tensor cores for bfloat16, and cuDNN's fused attention.
	TrainsInHalves bool

	// Compiles says that each new shape costs a compilation of a tenth of a second or more.
	Compiles bool
	// MostPrograms bounds the compiled programs of a process that keeps meeting new shapes.
	MostPrograms int

	// Alignment is what the address of host memory must be a multiple of, for the backend to read it in
	// place. It is 0 if the backend has memory of its own.
	Alignment int
	// MemoryBytes is the size of that memory, or 0 if it is the host's or is not known.
	MemoryBytes int
	// MostDevices is how many devices a backend on the host can be started with. Any other has as many as it finds.
	MostDevices int

	// ReadsFiles says that matrices are multiplied where they lie in a mapped file. Otherwise they are copied to the
	// device, and the file's pages are let go.
	ReadsFiles bool
	// WidensBlocks says that quantized matrices are held in float32, because decoding them at each use would be slow.
	WidensBlocks bool
	// PackAfter is how many generated tokens lose as much time as it takes to lay weights out for the backend's
	// fastest kernels. It is 0 if those need no layout of their own.
	PackAfter int
	// Halves says how matrices in half precision are multiplied.
	Halves Halves
}

// Halves describes the products by a matrix in bfloat16 or float16. The float32 input can be cut into pieces of the
// matrix's type, which are multiplied as extra rows. The alternative is to widen the matrix for a moment.
type Halves struct {
	// Native says that the hardware multiplies bfloat16 faster than float32.
	Native bool
	// NativeRows is the most rows for which pieces are faster with such hardware, and OtherRows the most without.
	NativeRows, OtherRows int
	// Pieces is how many pieces stand for a float32. Three hold all of its 24 bits.
	Pieces int
	// PackedPieces is how many a generation takes with a large, packed matrix.
	PackedPieces int
}

// OnHost reports whether the backend computes on the host's own cores and memory.
func (p Policy) OnHost() bool { return p.Alignment > 0 }

// Packs reports whether weights are laid out again for generation.
func (p Policy) Packs() bool { return p.PackAfter > 0 }

// mostCPUDevices bounds the devices of xla:cpu, each of which is a thread.
const mostCPUDevices = 16

func policyOf(name Name) Policy {
	const mostParallel = 8
	onCPU := Policy{
		LogitsAtOnce: 8 << 20,
		TapeBytes:    256 << 20,
		CacheBytes:   512 << 20,
		Parallel:     min(runtime.GOMAXPROCS(0), mostParallel),
	}
	switch name {
	case CUDA:
		card := firstCard()
		return Policy{
			StepTokens:     32768,
			TrainsInHalves: card.capability >= 8,
			BatchTokens:    16384,
			LogitsAtOnce:   256 << 20,
			TapeBytes:      4 << 30,
			CacheBytes:     8 << 30,
			Parallel:       1,
			Compiles:       true,
			MostPrograms:   512,
			MemoryBytes:    card.bytes,
			// Tensor cores multiply bfloat16 ten times as fast as float32. Two pieces keep 16 bits.
			Halves: Halves{Native: true, NativeRows: math.MaxInt, Pieces: 2},
		}
	case CPU:
		onCPU.BatchTokens = 1024
		onCPU.Compiles = true
		onCPU.MostPrograms = 512
		onCPU.Alignment = 64
		onCPU.MostDevices = mostCPUDevices
		onCPU.WidensBlocks = true
	default:
		onCPU.BatchTokens = 512
		onCPU.MostPrograms = 2048 // They are small, and packed weights need one for each layer.
		onCPU.Alignment = 1
		onCPU.MostDevices = 1
		onCPU.ReadsFiles = true
		onCPU.PackAfter = 64
		onCPU.Halves = Halves{Native: true, NativeRows: 128, OtherRows: 8, Pieces: 3, PackedPieces: 2}
		if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BF16 {
			// Arithmetic is then the limit, and not memory, so a second piece would double the time of a token.
			onCPU.PackAfter = 16
			onCPU.Halves = Halves{OtherRows: 8, Pieces: 3, PackedPieces: 1}
		}
	}
	return onCPU
}
