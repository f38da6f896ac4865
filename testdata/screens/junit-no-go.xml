<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hpcanary" tests="7" failures="2" errors="0" skipped="0">
  <testsuite name="login" tests="3" failures="1" errors="0" skipped="0" time="0.36" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.login" name="192.0.2.1" time="0.25">
      <system-out>login1 answered</system-out>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.2" time="0.003">
      <failure message="refused, in connect: connection refused" type="refused">refused, in connect: connection refused</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.3" time="0.35">
      <system-out>login3 answered</system-out>
    </testcase>
  </testsuite>
  <testsuite name="batch" tests="1" failures="0" errors="0" skipped="0" time="900" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.batch" name="batch" time="900">
      <system-out>WARN job 4712 has waited 15m behind 212 others</system-out>
    </testcase>
  </testsuite>
  <testsuite name="scratch" tests="2" failures="0" errors="0" skipped="0" time="19" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.scratch" name="c001" time="3.5">
      <system-out>wrote and read 64MB</system-out>
    </testcase>
    <testcase classname="hpcanary.scratch" name="c002" time="3.5">
      <system-out>wrote and read 64MB</system-out>
    </testcase>
  </testsuite>
  <testsuite name="go or no-go" tests="1" failures="1" errors="0" skipped="0" time="0">
    <testcase classname="hpcanary.go or no-go" name="go or no-go" time="0">
      <failure message="fail: NO-GO for after-maintenance. 1 of 4 nodes pass, and 4 must; 2 failed, 1 untested. 2 of 3 login nodes pass, and 3 must. Compared with &#34;before&#34; (2027-03-08 14:30 UTC).">fail: NO-GO for after-maintenance. 1 of 4 nodes pass, and 4 must; 2 failed, 1 untested. 2 of 3 login nodes pass, and 3 must. Compared with &#34;before&#34; (2027-03-08 14:30 UTC).</failure>
    </testcase>
  </testsuite>
</testsuites>
