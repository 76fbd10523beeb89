package nb

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

// Corpus returns tinyshakespeare.
func Corpus() *data.Corpus {
	text := Must(data.Shakespeare(context.Background()))
	return Must(data.NewCorpus(text, data.CharsOf(text)))
}

// Twin trains the post's architecture, with some kind of FFN, on [Corpus]. The
// result is kept under [Path], and a later call with the same arguments loads it.
func Twin(kind yat.Kind, recipe train.Recipe, seed uint64) *train.Result {
	name := Path(fmt.Sprintf("twin-%s-%d-%08x", kind, seed, crc32.ChecksumIEEE(fmt.Append(nil, recipe))))
	result := &train.Result{}
	if data.ReadJSON(name+".json", result) == nil {
		result.Model = Must(yat.Load(name + ".safetensors"))
		return result
	}
	steps := Progress(fmt.Sprintf("training %s, seed %d", kind, seed))
	result = Must(train.Run(context.Background(), Corpus(), train.Options{
		Config: yat.PostConfig().WithFFN(kind), Recipe: recipe, Seed: seed, Progress: func(p train.Progress) { steps(p.Step, p.Steps) },
	}))
	Check(result.Model.Save(name + ".safetensors"))
	Check(outfile.Write(name+".json", bytes.NewReader(Must(json.Marshal(result)))))
	return result
}
