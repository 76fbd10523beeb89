package circuit

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var generators = map[string]func() Task{"ioi": IOI, "greater-than": GreaterThan, "agreement": Agreement}

// generate draws 300 pairs with different clean prompts, the same on every call.
func generate(name string, draw func(rng *rand.Rand) Pair) Task {
	task := Task{Name: name}
	seen := map[string]bool{}
	rng := rand.New(rand.NewPCG(1, 0))
	for len(task.Pairs) < 300 {
		if pair := draw(rng); !seen[pair.Clean] {
			seen[pair.Clean] = true
			pair.builtIn = true
			task.Pairs = append(task.Pairs, pair)
		}
	}
	return task
}

// shuffled returns the words of a list in a random order.
func shuffled(rng *rand.Rand, list string) []string {
	words := strings.Fields(list)
	rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	return words
}

// IOI is indirect object identification (Wang et al. 2022): after "Once Anna and
// Paul went to the farm, Paul gave the rope to" comes " Anna". In the corrupt
// prompt the other one is the giver.
func IOI() Task {
	return generate("ioi", func(rng *rand.Rand) Pair {
		names := shuffled(rng,
			"Anna Paul Sarah David Laura Peter Alice James Kate Tom Emma Mark Rachel Daniel Lisa George")
		place := shuffled(rng, "farm beach station market library harbor museum office")[0]
		thing := shuffled(rng, "rope map key letter ticket basket camera bottle")[0]
		first := rng.IntN(2)
		givenBy := func(giver string) string {
			return fmt.Sprintf("Once %s and %s went to the %s, %s gave the %s to",
				names[first], names[1-first], place, giver, thing)
		}
		return Pair{
			Clean:   givenBy(names[1]),
			Corrupt: givenBy(names[0]),
			Answer:  Tokens{" " + names[0]},
			Wrong:   Tokens{" " + names[1]},
		}
	})
}

// GreaterThan is the task of Hanna et al. (2023): after "The siege went on from
// the year 1732 to the year 17" come 33 to 99. The corrupt prompt starts in 1701.
// It needs a tokenizer that has a token for every two digits, as GPT-2's does.
func GreaterThan() Task {
	return generate("greater-than", func(rng *rand.Rand) Pair {
		event := shuffled(rng, "siege voyage famine reign feud truce drought alliance rebellion trial")[0]
		century := 11 + rng.IntN(7)
		year := 11 + rng.IntN(78)
		from := func(year int) string {
			return fmt.Sprintf("The %s went on from the year %d%02d to the year %[2]d", event, century, year)
		}
		pair := Pair{Clean: from(year), Corrupt: from(1)}
		for end := range 100 {
			if digits := fmt.Sprintf("%02d", end); end > year {
				pair.Answer = append(pair.Answer, digits)
			} else {
				pair.Wrong = append(pair.Wrong, digits)
			}
		}
		return pair
	})
}

// Agreement is subject-verb agreement across another noun: after "The pilots
// beside the bridge" comes " are". The corrupt prompt's subject has the other number.
func Agreement() Task {
	return generate("agreement", func(rng *rand.Rand) Pair {
		const subjects = "pilot nurse farmer student painter soldier driver lawyer singer worker visitor player"
		subject := shuffled(rng, subjects)[0]
		where := shuffled(rng, "beside behind near outside opposite")[0]
		noun := shuffled(rng, "bridge tower garden gate house boat")[0]
		verb := [][2]string{{" is", " are"}, {" was", " were"}, {" has", " have"}, {" does", " do"}}[rng.IntN(4)]
		endings := [2]string{"", "s"}
		number := rng.IntN(2)
		rest := fmt.Sprintf(" %s the %s%s", where, noun, endings[rng.IntN(2)])
		return Pair{
			Clean:   "The " + subject + endings[number] + rest,
			Corrupt: "The " + subject + endings[1-number] + rest,
			Answer:  Tokens{verb[number]},
			Wrong:   Tokens{verb[1-number]},
		}
	})
}
