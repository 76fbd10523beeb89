package data

import (
	"math/rand/v2"
	"strings"
)

// Soliloquy is a few lines of Hamlet, laid out like tinyshakespeare, for use
// where that can't be had.
const Soliloquy = `HAMLET:
To be, or not to be, that is the question:
Whether 'tis nobler in the mind to suffer
The slings and arrows of outrageous fortune,
Or to take arms against a sea of troubles,
And by opposing end them? To die: to sleep;
No more; and by a sleep to say we end
The heart-ache and the thousand natural shocks
That flesh is heir to, 'tis a consummation
Devoutly to be wish'd. To die, to sleep;
To sleep: perchance to dream: ay, there's the rub;
For in that sleep of death what dreams may come
When we have shuffled off this mortal coil,
Must give us pause.
`

// RandomText joins count tokens drawn uniformly from a vocabulary.
func RandomText(tokenizer Tokenizer, count int, seed uint64) string {
	rng := rand.New(rand.NewPCG(seed, 0))
	ids := make([]int32, count)
	for i := range ids {
		ids[i] = int32(rng.IntN(tokenizer.Size()))
	}
	return strings.ToValidUTF8(tokenizer.Decode(ids...), "")
}
