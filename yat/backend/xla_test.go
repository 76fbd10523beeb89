//go:build cgo && linux

package backend

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/gomlx/core/graph"
)

func TestCUDATrainsDeterministicallyUnlessTheUserSaysOtherwise(t *testing.T) {
	t.Setenv("XLA_FLAGS", "--xla_gpu_autotune_level=4")
	const want = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false " +
		"--xla_gpu_enable_dynamic_slice_fusion=false --xla_gpu_autotune_level=4"
	flags := variablesFor(CUDA, t.TempDir(), "plugin.so", Options{Training: true})["XLA_FLAGS"]
	if flags != want {
		t.Errorf("the flags are %s", flags)
	}
	flags = variablesFor(CUDA, t.TempDir(), "plugin.so", Options{})["XLA_FLAGS"]
	if flags != "--xla_gpu_enable_dynamic_slice_fusion=false --xla_gpu_autotune_level=4" {
		t.Errorf("outside training, the flags are %s", flags)
	}
}

// A process loads a plugin once, so this test starts others. They are also given
// CUDA's flags and probe: all builds of XLA parse the same flags, and abort on any other.
func TestAPluginMayLieInAFolderOfAnyName(t *testing.T) {
	if os.Getenv("YATBOX_TEST_CHILD") != "" {
		started, err := Open(CPU, Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer started.Finalize()
		if started.Backend.(*xla.Backend).IsCUDA() {
			t.Error("the CPU is taken for a GPU")
		}
		got := graph.MustExecOnce(started.Backend, needingLibraries, [][]float32{{0}}).Value().([][]float32)[0][0]
		if got < 0.7615 || got > 0.7617 {
			t.Errorf("tanh(1) = %v", got)
		}
		return
	}
	dir, _, err := plugins[CPU].find()
	if err != nil || os.Getenv("YATBOX_BACKEND") != string(CPU) {
		t.Skip("this test is for YATBOX_BACKEND=xla:cpu")
	}
	t.Setenv("YATBOX_TEST_CHILD", "1")
	t.Setenv("XLA_FLAGS", variablesFor(CUDA, t.TempDir(), "plugin.so", Options{})["XLA_FLAGS"])
	for _, name := range []string{"a,b", "barracuda", "NVIDIA"} {
		link := filepath.Join(t.TempDir(), name)
		if err := os.Symlink(dir, link); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PJRT_PLUGIN_LIBRARY_PATH", link)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("in %s, %v: %s", name, err, output)
		}
	}
}
