package backend

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// cardShare is how much of a GPU's memory XLA may use. Its own default is three quarters.
const cardShare = 0.95

// A card is what is known of a GPU. What can't be told is 0.
type card struct {
	bytes      int // that XLA may use
	capability float64
}

// firstCard describes the first visible GPU. PJRT knows it, but go-xla does not pass that on, so this asks the
// driver's own tool.
func firstCard() card {
	id, _, _ := strings.Cut(os.Getenv("CUDA_VISIBLE_DEVICES"), ",")
	query := exec.Command("nvidia-smi", "--id="+cmp.Or(id, "0"),
		"--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits")
	answer, _ := query.Output() // A failure leaves no numbers to read.
	var mebibytes, capability float64
	_, _ = fmt.Sscanf(string(answer), "%g, %g", &mebibytes, &capability)
	return card{int(cardShare * mebibytes * (1 << 20)), capability}
}
