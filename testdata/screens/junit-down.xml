<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="hpcanary" tests="10" failures="6" errors="2" skipped="1">
  <testsuite name="dns" tests="1" failures="0" errors="0" skipped="0" time="0.004" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.dns" name="dns" time="0.004">
      <system-out>6 addresses</system-out>
    </testcase>
  </testsuite>
  <testsuite name="login" tests="6" failures="6" errors="0" skipped="0" time="30" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.login" name="192.0.2.1" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.2" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.3" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.4" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.5" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
    <testcase classname="hpcanary.login" name="192.0.2.6" time="30">
      <failure message="timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow" type="timeout">timeout, in auth: no answer in 30s; the home file system or the directory service may hang &lt;or&gt; be | slow</failure>
    </testcase>
  </testsuite>
  <testsuite name="batch" tests="1" failures="0" errors="0" skipped="1" time="0" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.batch" name="batch" time="0">
      <skipped message="blocked: login is down"></skipped>
    </testcase>
  </testsuite>
  <testsuite name="portal.web" tests="1" failures="0" errors="1" skipped="0" time="0.1" timestamp="2027-03-09T14:29:18">
    <testcase classname="hpcanary.portal_web" name="portal.web" time="0.1">
      <error message="prober: the token file cannot be read" type="prober">prober: the token file cannot be read</error>
    </testcase>
  </testsuite>
  <testsuite name="fabric" tests="1" failures="0" errors="1" skipped="0" time="0">
    <testcase classname="hpcanary.fabric" name="fabric" time="0">
      <error message="stale: it has never run" type="stale">stale: it has never run</error>
    </testcase>
  </testsuite>
</testsuites>
