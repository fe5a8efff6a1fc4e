package main

import (
	"fmt"
	"math"
)

// noise is the allowance on a target of growth, which an ideal program would meet exactly.
const noise = 1.1

// A target is what Mayfly's figures should be.
type target struct {
	text string
	// judge is given Mayfly's row, and the row to compare it with if needsBase.
	judge     func(subject, base row) (measured string, met bool)
	needsBase bool
}

func timesLess(m metric, factor float64) target {
	return target{fmt.Sprintf("%s: %vx less", columns()[m].title, factor), func(subject, base row) (string, bool) {
		ratio := base.sample[m] / subject.sample[m]
		return fmt.Sprintf("%.2fx less than %s", ratio, base.name), ratio >= factor
	}, true}
}

func atMostTimes(m metric, factor float64) target {
	return target{fmt.Sprintf("%s: at most %vx", columns()[m].title, factor), func(subject, base row) (string, bool) {
		ratio := subject.sample[m] / base.sample[m]
		return fmt.Sprintf("%.2fx %s", ratio, base.name), ratio <= factor
	}, true}
}

func atMost(m metric, limit float64) target {
	column := columns()[m]
	return target{column.title + ": at most " + column.format(limit), func(subject, _ row) (string, bool) {
		return column.format(subject.sample[m]), subject.sample[m] <= limit
	}, false}
}

// linear is the targets for an input ten times the baseline's.
func linear() []target {
	factor := math.Round(10 * noise)
	return []target{atMostTimes(cpuEach, factor), atMostTimes(peakMemory, factor)}
}

// flat is the target for a cost that must not depend on what has grown.
func flat() []target { return []target{atMostTimes(cpuEach, noise)} }

// ranking is the metric by which the best peer is chosen.
func ranking(s sample) metric {
	if _, ok := s[wallTime]; ok {
		return wallTime
	}
	return cpuEach
}

// base returns what Mayfly is compared with: the best of the peers that ran.
func (o outcome) base() (best row, ok bool) {
	for _, r := range o.rows {
		if m := ranking(r.sample); r.err == nil && r.role == peer && (!ok || r.sample[m] < best.sample[m]) {
			best, ok = r, true
		}
	}
	return best, ok
}

// verdicts returns a table row for each target and each of Mayfly's contenders.
func (o outcome) verdicts() (rows [][]string) {
	base, hasBase := o.base()
	for _, r := range o.rows {
		for _, t := range o.targets {
			if r.role != subject {
				continue
			}
			measured, verdict := "", "not measured"
			if r.err == nil && (hasBase || !t.needsBase) {
				var met bool
				if measured, met = t.judge(r, base); met {
					verdict = "yes"
				} else {
					verdict = "**no**"
				}
			}
			rows = append(rows, []string{o.name, r.name, t.text, measured, verdict})
		}
	}
	return rows
}
