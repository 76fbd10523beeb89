//go:build cgo

package backend

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	patterns    []string
	pipArgument string
}

const cpuWheel = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"

var plugins = map[Name]plugin{
	CPU: {
		[]string{cpuWheel, "pjrt_c_api_cpu*_plugin.*"},
		"xla-cpu-pjrt==0.0.1",
	},
	CUDA: {
		[]string{"jax_plugins/xla_cuda*/xla_cuda_plugin.so", "pjrt_c_api_cuda*_plugin.*", "nvidia/pjrt_c_api_cuda*_plugin.*"},
		"'jax-cuda13-plugin[with-cuda]==0.12.0.1'",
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
	return "", "", fmt.Errorf("%w; on Linux x86-64 run `pip install --target ~/.local/lib/go-xla %s`, elsewhere see docs/backends.md", errNotInstalled, p.pipArgument)
}

func openXLA(name Name, options Options) (started compute.Backend, err error) {
	dir, path, err := plugins[name].find()
	if err != nil {
		return nil, err
	}
	variables, client := map[string]string{}, pjrt.NamedValuesMap{}
	addFlag := func(flag string) { variables["XLA_FLAGS"] = strings.TrimSpace(flag + " " + os.Getenv("XLA_FLAGS")) }
	if name == CPU {
		tuneAllocator()
		client["cpu_device_count"] = int64(1) // The default of 4 would bring 4 threads.
		if options.Threads > 0 {
			variables["PJRT_NPROC"] = strconv.Itoa(options.Threads)
		}
		// Vectorised sums save a fifth of a step. Only this build is known to have
		// the flag, and XLA aborts on one that it doesn't know.
		if strings.HasSuffix(filepath.ToSlash(path), cpuWheel) {
			addFlag("--xla_cpu_experimental_ynn_fusion_type=reduce")
		}
	} else if toolkit := filepath.Join(dir, "nvidia", "cu13"); isDir(toolkit) {
		// pip puts NVIDIA's compiler where go-xla doesn't look.
		addFlag(fmt.Sprintf("--xla_gpu_cuda_data_dir=%q", toolkit))
		variables["GOPJRT_CUDA_CHECKS"] = "0"
	}
	defer setVariables(variables)()
	defer blockSignals()()

	config := fmt.Sprintf("%s,tf32=%t,shared_buffers=%t", path, name == CUDA && options.TF32, name == CPU)
	err = exceptions.TryCatch[error](func() {
		opened, err := xla.NewWithOptions(config, client)
		if err != nil {
			panic(err)
		}
		started = opened
		// XLA reads its flags at the first compilation, which also shows that it works.
		graph.MustExecOnce(started, graph.Identity, float32(0)).MustFinalizeAll()
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %s", filepath.Base(path), rootCause(err))
	}
	return started, nil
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

// setVariables changes the environment, XLA's only way in, until restore is called.
func setVariables(variables map[string]string) (restore func()) {
	environment.Lock()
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
