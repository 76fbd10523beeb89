package backend

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// cardShare is how much of a GPU's memory XLA may use. Its own default is three quarters.
const cardShare = 0.95

// cardBytes is the memory that XLA may use on the first visible GPU, or 0 if that can't be told. PJRT knows it, but
// go-xla does not pass it on, so this asks the driver's own tool.
func cardBytes() int {
	card, _, _ := strings.Cut(os.Getenv("CUDA_VISIBLE_DEVICES"), ",")
	if card == "" {
		card = "0"
	}
	query := exec.Command("nvidia-smi", "--id="+card, "--query-gpu=memory.total", "--format=csv,noheader,nounits")
	answer, _ := query.Output() // A failure leaves no number to read.
	mebibytes, _ := strconv.ParseFloat(strings.TrimSpace(string(answer)), 64)
	return int(cardShare * mebibytes * (1 << 20))
}
