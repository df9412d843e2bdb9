package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// The indexes of some settings in Settings.words.
const (
	layerWord = iota
	policyWord
	inFlightWord
)

// words spells each setting, or gives "" where it is not worth a word.
func (s Settings) words() []string {
	when := func(set bool, word string) string {
		if set {
			return word
		}
		return ""
	}
	return []string{
		layerWord: s.Layer, policyWord: s.Policy, inFlightWord: count(s.InFlight) + " in flight",
		when(s.Rate > 0, "at "+count(s.Rate)+" msg/s"),
		when(s.Workload != "send", s.Workload), s.Backend, s.Compression, when(s.Reused, "reused segments"),
		size(s.Size) + " " + s.Payload, when(s.Keys > 0, english.Plural(s.Keys, "key", "")), when(s.Batch > 1, fmt.Sprint("batches of ", s.Batch)),
		when(s.Topics > 1, count(s.Topics)+" topics"), english.Plural(s.Queues, "queue", ""),
	}
}

// beside names s by the words at the given indexes, and by any others that base does not share.
func (s Settings) beside(base Settings, always ...int) string {
	words, theirs := s.words(), base.words()
	for i := range words {
		if words[i] == theirs[i] && !slices.Contains(always, i) {
			words[i] = ""
		}
	}
	return join(words)
}

// labels names each result by the words at the given indexes, and by those in which any two differ.
func labels(results []Result, always ...int) (names []string, common string) {
	shared := results[0].words()
	for _, r := range results {
		for i, word := range r.words() {
			if word != shared[i] && !slices.Contains(always, i) {
				always = append(always, i)
			}
		}
	}
	for _, r := range results {
		names = append(names, r.beside(results[0].Settings, always...))
	}
	for _, i := range always {
		shared[i] = ""
	}
	return names, join(shared)
}

func join(words []string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ", ")
}

func count[T int | int64 | float64](n T) string { return humanize.Comma(int64(math.Round(float64(n)))) }

func size[T int | int64](n T) string {
	return strings.Replace(humanize.IBytes(uint64(n)), ".0 ", " ", 1)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func bandwidth(bytesPerSec float64) string {
	if bytesPerSec < 1e5 {
		return count(bytesPerSec/1e3) + " kB/s"
	}
	return figure(bytesPerSec/1e6) + " MB/s"
}

// millis spells a bound as the user gave it.
func millis(value float64) string { return humanize.Commaf(value) + " ms" }

// figure gives three digits, or a dash for what was not measured.
func figure(v float64) string {
	switch {
	case v == 0:
		return "-"
	case v >= 99.95:
		return count(v)
	default:
		return strconv.FormatFloat(v, 'f', min(2-int(math.Floor(math.Log10(math.Abs(v)))), 3), 64)
	}
}
