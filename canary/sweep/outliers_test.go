package sweep

import (
	"slices"
	"testing"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

func TestANodeWithOtherFactsThanItsPeersIsAnOutlier(t *testing.T) {
	onCluster(t, 10, 1, func(b *testbed) {
		b.nodes["n02"].kernel = "4.18.0"
		b.nodes["n03"].memory = "240GB"
		b.nodes["n04"].memory = "255GB" // within 2%
		b.change("n[09-10]", func(node *fakeNode) {
			node.cpus = 128 // which makes them peers only of each other
			node.kernel = "6.1.0"
		})
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01,04-10]", "warn outlier": "n[02-03]"})
		b.expectMessage(jobCheck, "n02", "kernel is 4.18.0, and 5.14.0 on 7 peers")
	})
}

func TestASlowNodeIsAnOutlierOnlyIfItStaysSlow(t *testing.T) {
	onCluster(t, 12, 1, func(b *testbed) {
		b.nodes["n05"].storageSeconds = []float64{2}
		b.nodes["n06"].storageSeconds = []float64{2, 2, 0.1}
		b.nodes["n07"].storageSeconds = []float64{0.3} // less than 4 times worse
		b.run(storageCheck)
		b.expect(storageCheck, verdicts{"pass": "n[01-04,06-12]", "warn outlier": "n05"})
		if slow, fine := b.nodes["n05"].storageTests, b.nodes["n07"].storageTests; slow != 3 || fine != 1 {
			b.Errorf("n05 was measured %d times, and n07 %d", slow, fine)
		}
	})
}

func TestOnlyAFailureForSlownessIsMeasuredAgain(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		check := storageCheck
		check.Limits = []health.Limit{{Measure: health.WholeTime, Dimension: units.Seconds, Status: results.Fail, Ceiling: true, Bound: 1}}
		b.nodes["n04"].storageSeconds = []float64{5}
		b.nodes["n05"].storageSeconds = []float64{5, 0.1}
		b.nodes["n06"].storageFault = results.ReasonCorrupt
		b.run(check)
		b.expect(check, verdicts{"pass": "n[01-03,05,07-08]", "fail slow": "n04", "fail corrupt": "n06"})
		if tests := b.nodes["n06"].storageTests; tests != 1 {
			b.Errorf("n06 was measured %d times", tests)
		}
	})
}

func TestAmongFewPeersANodeMustBeFourTimesWorse(t *testing.T) {
	expect := func(nodes int, want verdicts) {
		t.Helper()
		onCluster(t, nodes, 1, func(b *testbed) {
			b.nodes["n02"].bandwidth = 5e9
			b.run(fabricCheck)
			b.expect(fabricCheck, want)
		})
	}
	expect(7, verdicts{"pass": "n[01-07]"})
	expect(8, verdicts{"pass": "n[01,03-08]", "warn outlier": "n02"})
}

func TestALinkFarSlowerThanTheNodesIsAnOutlier(t *testing.T) {
	onCluster(t, 16, 2, func(b *testbed) {
		check := fabricCheck
		check.Limits = nil
		b.slowLinks["g1~g2"] = true
		b.run(check)
		b.expect(check, verdicts{"pass": "n[01-16]"})
		b.expectIn(results.ScopeLink, check, verdicts{"warn outlier": "g1~g2"})
	})
}

func TestNodesThatAreSlowAreListedTogetherAndOddKernelsApart(t *testing.T) {
	onCluster(t, 12, 1, func(b *testbed) {
		b.change("n[01-02]", func(node *fakeNode) { node.kernel = "4.18.0" })
		b.nodes["n03"].kernel = "4.19.0"
		b.nodes["n08"].storageSeconds = []float64{2}
		b.nodes["n09"].storageSeconds = []float64{3}
		b.run(storageCheck)
		groups := nodesOfGroups(GroupFindings(b.resultsOf(storageCheck), results.Warn))
		if !slices.Equal(groups, []string{"n[01-02]", "n03", "n[08-09]"}) {
			b.Errorf("got %v", groups)
		}
	})
}
