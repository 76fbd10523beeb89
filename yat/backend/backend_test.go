package backend_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

func TestANamedBackendNeverGivesWay(t *testing.T) {
	t.Setenv("PJRT_PLUGIN_LIBRARY_PATH", t.TempDir())
	Fails(t, Err(backend.Open(backend.CPU, backend.Options{})), "xla:cpu", "not installed")
	Fails(t, Err(backend.Open(backend.CUDA, backend.Options{})), "xla:cuda", "not installed")
	Fails(t, Err(backend.Open("tpu", backend.Options{})), "tpu", "xla:cpu")

	t.Setenv("PJRT_PLUGIN_LIBRARY_PATH", filepath.Dir(File(t, "pjrt_c_api_cpu_plugin.so", "not a library")))
	Fails(t, Err(backend.Open(backend.CPU, backend.Options{})), "xla:cpu can't start")
	started := Must(backend.Open(backend.Auto, backend.Options{}))
	defer started.Finalize()
	if started.Kind != backend.Go {
		t.Errorf("auto took %s", started)
	}
}

func TestTheBackendUnderTestIsTheOneAskedFor(t *testing.T) {
	name := backend.Name(os.Getenv("YATBOX_BACKEND"))
	if name == "" || name == backend.Auto {
		t.Skip("YATBOX_BACKEND names no backend")
	}
	got := Must(yat.DefaultRuntime()).Backend()
	if got.Kind != name || strings.HasPrefix(string(name), "xla") == (got.Name() == "Go Backend") {
		t.Errorf("asked for %s, and got %s (%s)", name, got, got.Name())
	}
}
