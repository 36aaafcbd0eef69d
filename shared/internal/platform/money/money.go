// Package money counts US dollars in whole numbers, so that sums are exact.
package money

import (
	"math"

	"github.com/sluiceq/sluice/shared/job"
)

// Amount is in billionths of a dollar.
type Amount int64

const (
	dollar = 1e9
	// mostDollars keeps a limit, and what is counted against it, exact in a script.
	mostDollars = 1_000_000
)

// USD gives it in dollars.
func (a Amount) USD() float64 { return float64(a) / dollar }

// InUSD is USD for an amount that may be absent.
func InUSD(a *Amount) *float64 {
	if a == nil {
		return nil
	}
	return new(a.USD())
}

// Limit reads a caller's budget or cap, which may be absent.
func Limit(field string, usd *float64) (*Amount, error) {
	if usd == nil {
		return nil, nil
	}
	if !(*usd >= 0 && *usd <= mostDollars) {
		return nil, job.Invalid(field, "must be from 0 to %d US dollars", mostDollars)
	}
	return new(Amount(math.Round(*usd * dollar))), nil
}

// Sum is what some calls have cost. Scripts store it so.
type Sum struct {
	// Cost is nil unless one of them has a price.
	Cost   *Amount `json:"cost,string"`
	Wasted Amount  `json:"wasted,string"`
	// Reserved is for those that are yet to be settled.
	Reserved Amount `json:"reserved,string"`
	Unpriced int    `json:"unpriced,string"`
}

// Plus gives the sum of both.
func (s Sum) Plus(other Sum) Sum {
	if s.Cost == nil {
		s.Cost = other.Cost
	} else if other.Cost != nil {
		s.Cost = new(*s.Cost + *other.Cost)
	}
	return Sum{s.Cost, s.Wasted + other.Wasted, s.Reserved + other.Reserved, s.Unpriced + other.Unpriced}
}

// Shown gives it as a caller sees it.
func (s Sum) Shown() job.Cost {
	if s.Cost == nil {
		return job.Cost{}
	}
	return job.Cost{CostUSD: InUSD(s.Cost), WastedUSD: InUSD(&s.Wasted), UnpricedRequests: s.Unpriced}
}
