package main

import "github.com/sluiceq/sluice/infra/test/kit/lambdahost"

var peakBytes = lambdahost.PeakBytes
