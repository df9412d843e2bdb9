package report

import (
	"fmt"
	"math"
	"slices"
)

const (
	// tieMargin is the least difference that counts, however steady the runs were:
	// three runs can agree by chance.
	tieMargin = 1.10
	// tieLimit is the most that two figures may differ and still be called a tie.
	tieLimit = 1.25
	// vague is the factor that a range or a confidence interval may span before its middle means little.
	vague = 2
)

const (
	tieRule    = "A ratio is stated only if the runs' ranges are apart, their medians differ by 10%, and its 95% confidence interval excludes 1."
	singleRuns = "The noise of a single run is unknown: measure with --repeats 3 or more."
)

// Runs are one figure from each repeat.
type Runs []float64

func (r Runs) median() float64 { return slices.Sorted(slices.Values(r))[(len(r)-1)/2] }

// spread is half the range, as a share of the median.
func (r Runs) spread() string {
	if len(r) < 2 {
		return "-"
	}
	return fmt.Sprintf("±%.0f%%", 50*(slices.Max(r)-slices.Min(r))/r.median())
}

// asNoisyAs gives a figure from a single run the spread of a like one that was repeated.
func (r Runs) asNoisyAs(other Runs) Runs {
	scaled := make(Runs, len(other))
	for i := range other {
		scaled[i] = other[i] * r.median() / other.median()
	}
	return scaled
}

// logMean returns the mean of the logarithms of two or more runs, and the variance of that mean.
func (r Runs) logMean() (mean, variance float64) {
	n := float64(len(r))
	for _, value := range r {
		mean += math.Log(value) / n
	}
	for _, value := range r {
		deviation := math.Log(value) - mean
		variance += deviation * deviation / (n - 1) / n
	}
	return mean, variance
}

// studentT is the two-sided 95% quantile. The degrees of freedom are rounded down, which widens an interval.
func studentT(degrees float64) float64 {
	quantiles := []float64{12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13}
	const roundingError = 1e-9
	return quantiles[min(max(int(degrees+roundingError), 1), len(quantiles))-1]
}

// interval is Welch's 95% confidence interval of the ratio of r to base, which each have two or more runs.
func (r Runs) interval(base Runs) (low, high float64) {
	meanA, a := r.logMean()
	meanB, b := base.logMean()
	margin := 0.0
	if a+b > 0 {
		margin = math.Sqrt(a+b) * studentT((a+b)*(a+b)/(a*a/float64(len(r)-1)+b*b/float64(len(base)-1)))
	}
	return math.Exp(meanA - meanB - margin), math.Exp(meanA - meanB + margin)
}

// exceeds reports whether r is above other by more than the noise. Every conclusion from a difference asks it.
func (r Runs) exceeds(other Runs) bool {
	if min(len(r), len(other)) < 2 || slices.Min(r) <= slices.Max(other) || r.median() < tieMargin*other.median() {
		return false
	}
	low, _ := r.interval(other)
	return low > 1
}

// against spells how r compares with base, no more exactly than the noise allows.
func (r Runs) against(base Runs) string {
	ratio := r.median() / base.median()
	apart := max(ratio, 1/ratio)
	switch {
	case r.exceeds(base) || base.exceeds(r):
	case apart >= tieMargin && min(len(r), len(base)) < 2:
		return "noise unknown"
	case apart < tieLimit && !r.isVague() && !base.isVague():
		return "a tie"
	default:
		return "too noisy to tell"
	}
	switch low, high := r.interval(base); {
	case high < vague*low:
		return times(ratio)
	case low >= tieMargin:
		return "at least " + times(low)
	case high <= 1/tieMargin:
		return "at most " + times(high)
	case ratio > 1:
		return "more than 1×"
	default:
		return "less than 1×"
	}
}

func (r Runs) isVague() bool { return slices.Max(r) >= vague*slices.Min(r) }

// withinNoise takes the ratios of paired runs, and reports whether they show no difference.
func (r Runs) withinNoise() bool {
	if len(r) < 2 || slices.Min(r) <= 1 && slices.Max(r) >= 1 {
		return true
	}
	mean, variance := r.logMean()
	return math.Abs(mean) <= math.Sqrt(variance)*studentT(float64(len(r)-1))
}

func times(ratio float64) string {
	if ratio >= 10 {
		return fmt.Sprintf("%.0f×", ratio)
	}
	return fmt.Sprintf("%.2g×", ratio)
}
