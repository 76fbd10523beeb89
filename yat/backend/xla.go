//go:build cgo

package backend

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/pjrt"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// A plugin says where a PJRT plugin lies within a plugin folder, as pip or
// go-xla's installer leaves it, and how to get it.
type plugin struct {
	patterns     []string
	pipArgument  string
	needs        string // ends the error message when the plugin is installed but fails
	otherDevices string // words in a path that make go-xla mistake the plugin for another device's
}

const cpuWheel = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"

var plugins = map[Name]plugin{
	CPU: {
		patterns:     []string{cpuWheel, "pjrt_c_api_cpu*_plugin.*"},
		pipArgument:  "xla-cpu-pjrt==0.0.1",
		otherDevices: "cuda|nvidia",
	},
	CUDA: {
		patterns: []string{
			"jax_plugins/xla_cuda*/xla_cuda_plugin.so",
			"pjrt_c_api_cuda*_plugin.*",
			"nvidia/pjrt_c_api_cuda*_plugin.*",
		},
		pipArgument:  "'jax-cuda13-plugin[with-cuda]==0.12.0.1'",
		needs:        "; CUDA 13 needs NVIDIA's driver 580 or later, and a GPU of compute capability 7.5 or more",
		otherDevices: "cpu",
	},
}

// pluginDirs looks beside the program first, so that bin/yatbox finds lib/go-xla from any folder.
func pluginDirs() []string {
	if list, ok := os.LookupEnv("PJRT_PLUGIN_LIBRARY_PATH"); ok {
		return filepath.SplitList(list)
	}
	var dirs []string
	if program, err := os.Executable(); err == nil {
		if program, err = filepath.EvalSymlinks(program); err == nil {
			dirs = append(dirs, filepath.Join(program, "..", "..", "lib", "go-xla"))
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".local", "lib", "go-xla"))
	}
	return append(dirs, "/usr/local/lib/go-xla")
}

func (p plugin) find() (dir, path string, err error) {
	for _, dir := range pluginDirs() {
		for _, pattern := range p.patterns {
			matches, _ := fs.Glob(os.DirFS(dir), pattern)
			matches = slices.DeleteFunc(matches, func(name string) bool { return strings.HasSuffix(name, ".lock") })
			if len(matches) > 0 {
				dir, err = filepath.Abs(dir)
				return dir, filepath.Join(dir, matches[0]), err
			}
		}
	}
	return "", "", fmt.Errorf(
		"%w; on Linux x86-64 run `pip install --target ~/.local/lib/go-xla %s`, elsewhere see docs/backends.md",
		errNotInstalled, p.pipArgument)
}

func openXLA(name Name, options Options) (started compute.Backend, err error) {
	dir, path, err := plugins[name].find()
	if err != nil {
		return nil, err
	}
	client := pjrt.NamedValuesMap{}
	if name == CPU {
		tuneAllocator()
		client["cpu_device_count"] = int64(min(max(options.Devices, 1), mostCPUDevices))
	}
	defer setVariables(name, dir, path, options)()
	defer blockSignals()()
	path, err = plugins[name].plainName(dir, path)
	if err != nil {
		return nil, err
	}

	config := fmt.Sprintf("%s,tf32=%t,shared_buffers=%t", path, name == CUDA && options.TF32, name == CPU)
	if name == CUDA {
		config += fmt.Sprint(",memory_fraction=", cardShare)
	}
	err = exceptions.TryCatch[error](func() {
		opened, err := xla.NewWithOptions(config, client)
		if err != nil {
			panic(err)
		}
		started = opened
		probe(started, name)
	})
	if err != nil {
		if started != nil {
			started.Finalize()
		}
		return nil, fmt.Errorf("%s: %s%s", filepath.Base(path), rootCause(err), plugins[name].needs)
	}
	return started, nil
}

// probe compiles and runs a program, which makes XLA read its flags, and shows that it works.
func probe(started compute.Backend, name Name) {
	program := graph.Identity
	if name == CUDA {
		program = needingLibraries
	}
	const size = 128 // XLA turns a tiny product into plain loops.
	graph.MustExecOnce(started, program, slices.Repeat([][]float32{make([]float32, size)}, size)).MustFinalizeAll()
}

// needingLibraries can't run on CUDA without cuBLAS, for the product, and libdevice, for the functions.
func needingLibraries(x *graph.Node) *graph.Node { return graph.Tanh(graph.Exp(graph.MatMul(x, x))) }

// variablesFor is the environment in which the plugin at path, found in dir, must start.
// XLA aborts on a flag that it doesn't know. The user's own flags come last, and win.
func variablesFor(name Name, dir, path string, options Options) map[string]string {
	variables := map[string]string{}
	var flags []string
	if name == CUDA {
		if options.Training {
			// By default, scatters add in any order, and products use whichever kernel was quickest a moment ago.
			// A resumed run would then differ from one that never stopped. When deterministic, XLA offers no Triton
			// kernel for products, so they go straight to cuBLAS.
			flags = append(flags,
				"--xla_gpu_deterministic_ops=true", "--xla_gpu_autotune_level=0", "--xla_gpu_enable_triton_gemm=false")
		}
		// Otherwise cuBLAS is handed a slice where it lies. It refuses one that is not aligned, as a trained weight
		// may not be.
		flags = append(flags, "--xla_gpu_enable_dynamic_slice_fusion=false")
		if toolkit := filepath.Join(dir, "nvidia", "cu13"); isDir(toolkit) {
			// pip puts NVIDIA's compiler where go-xla doesn't look.
			flags = append(flags, fmt.Sprintf("--xla_gpu_cuda_data_dir=%q", toolkit))
			variables["GOPJRT_CUDA_CHECKS"] = "0"
		}
	} else {
		if options.Threads > 0 {
			variables["PJRT_NPROC"] = strconv.Itoa(options.Threads)
		}
		// Vectorised sums save a fifth of a step. Only this build is known to have the flag.
		if strings.HasSuffix(filepath.ToSlash(path), cpuWheel) {
			flags = append(flags, "--xla_cpu_experimental_ynn_fusion_type=reduce")
		}
	}
	variables["XLA_FLAGS"] = strings.TrimSpace(strings.Join(append(flags, os.Getenv("XLA_FLAGS")), " "))
	return variables
}

// heldOpen are the folders that [plainName] has named. The lock on the environment guards it.
var heldOpen = map[string]*os.File{}

// plainName gives a path in dir another name if go-xla would misread it: it ends a path at a comma, and guesses
// the device from its words. The name lasts as long as the process, since CUDA's plugin loads libraries from beside it.
func (p plugin) plainName(dir, path string) (string, error) {
	word := regexp.MustCompile("(?i),|" + p.otherDevices).FindString(dir)
	if word == "" {
		return path, nil
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("go-xla misreads the %q in %s; move that folder to /usr/local/lib/go-xla", word, dir)
	}
	if heldOpen[dir] == nil {
		folder, err := os.Open(dir)
		if err != nil {
			return "", err
		}
		heldOpen[dir] = folder
	}
	return fmt.Sprintf("/proc/self/fd/%d%s", heldOpen[dir].Fd(), strings.TrimPrefix(path, dir)), nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// rootCause is the first line of the plugin's own words, under go-xla's layers of context.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

var environment sync.Mutex

// setVariables changes the environment until restore is called. XLA takes these settings in no other way.
func setVariables(name Name, dir, path string, options Options) (restore func()) {
	environment.Lock()
	variables := variablesFor(name, dir, path, options)
	before := map[string]string{}
	for name, value := range variables {
		before[name] = os.Getenv(name)
		_ = os.Setenv(name, value) // It fails only on a malformed name.
	}
	return func() {
		defer environment.Unlock()
		for name, value := range before {
			if value == "" {
				_ = os.Unsetenv(name)
			} else {
				_ = os.Setenv(name, value)
			}
		}
	}
}
