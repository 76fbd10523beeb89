// Command getxla downloads XLA's CPU plugin into a folder with go-xla's installer.
// It is for the platforms that OpenXLA publishes no wheel for.
package main

import (
	"log"
	"os"

	"github.com/gomlx/go-xla/installer"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: getxla FOLDER")
	}
	if err := installer.CPUAutoInstall(os.Args[1], true, installer.Normal); err != nil {
		log.Fatal(err)
	}
}
