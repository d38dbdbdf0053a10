- id: depot-unhashable
  tags:
  - bug
  - easy
  user: |
    TypeError: unhashable type: 'Version'

    I tried to deduplicate with `{Version(v) for v in tags}`. Versions can be compared, so I'd expect them to work in sets
    and as dict keys.
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_unhashable.py: |
        from checks import same

        from depot import Version


        def test_set():
            same(len({Version("1.0.0"), Version(" 1.0.0 "), Version("1.0.0-rc.1"), Version("1.0.1")}), 3)


        def test_key():
            same({Version("2.1.0"): "x"}[Version("2.1.0")], "x")
    fail_to_pass:
    - tests/test_unhashable.py::test_set
    - tests/test_unhashable.py::test_key
    pass_to_pass:
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/version.py
      old: '    def __lt__(self'
      new: |2-
            def __hash__(self):
                return hash(self._key())

            def __lt__(self
- id: depot-prerelease-order
  tags:
  - bug
  - medium
  - canary
  user: |
    rc.10 sorts before rc.9

    We are on our tenth release candidate (don't ask) and depot keeps installing rc.9. tests/test_candidates.py shows it.
    Pre-releases should be ordered as Semantic Versioning says: compare the dot-separated parts one by one, numbers as
    numbers and below words, and if all else is equal the one with more parts is newer.
  world:
    repo: ../repos/depot
    files:
      tests/test_candidates.py: |
        from depot import Version


        def test_tenth_candidate():
            assert Version("3.0.0-rc.9") < Version("3.0.0-rc.10")
    limits:
      test_seconds: 60
    hidden:
      tests/test_prerelease_order.py: |
        from checks import same

        from depot import Version


        def ordered(*labels):
            versions = [f"1.0.0-{label}" for label in labels]
            same(sorted(reversed(versions), key=Version), versions)


        def test_numbers():
            ordered("beta.2", "beta.11", "beta.100", "rc.3.9", "rc.3.10")


        def test_numbers_below_words():
            ordered("9", "10", "1a", "alpha.7", "alpha.beta")


        def test_more_parts():
            ordered("alpha", "alpha.1", "alpha.1.0", "alpha-b")


        def test_digits_inside_a_word_are_text():
            ordered("rc10", "rc9")
    fail_to_pass:
    - tests/test_candidates.py::test_tenth_candidate
    - tests/test_prerelease_order.py::test_numbers
    - tests/test_prerelease_order.py::test_numbers_below_words
    - tests/test_prerelease_order.py::test_more_parts
    pass_to_pass:
    - tests/test_prerelease_order.py::test_digits_inside_a_word_are_text
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/version.py
      old: '        return self.release, not self.prerelease, self.prerelease'
      new: |2-
                parts = tuple((0, int(part)) if part.isdigit() else (1, part) for part in self.prerelease.split("."))
                return self.release, not self.prerelease, parts
- id: depot-caret-zero
  tags:
  - bug
  - medium
  - canary
  user: |
    ^0.3.1 pulled in 0.4.0 and broke production

    Before 1.0 a minor release may break things, so npm and Cargo don't let the caret change the leftmost number that isn't
    zero. `^0.3.1` means at least 0.3.1 and below 0.4.0, and `^0.0.3` is only 0.0.3. Please do the same.
  world:
    repo: ../repos/depot
    files:
      tests/test_early_versions.py: |
        from depot import allows


        def test_caret_takes_minor_updates():
            assert allows("^0.1.0", "0.2.0")
    limits:
      test_seconds: 60
    hidden:
      tests/test_caret_zero.py: |
        from checks import same

        from depot import allows


        def test_zero_major():
            same([allows("^0.3.1", v) for v in ["0.3.0", "0.3.1", "0.3.9", "0.4.0"]], [False, True, True, False])


        def test_zero_minor():
            same([allows("^0.0.3", v) for v in ["0.0.3", "0.0.4", "0.1.0"]], [True, False, False])


        def test_all_zero():
            same([allows("^0.0.0", v) for v in ["0.0.0", "0.0.1"]], [True, False])


        def test_the_case_in_the_old_test():
            same(allows("^0.1.0", "0.2.0"), False)
    fail_to_pass:
    - tests/test_caret_zero.py::test_zero_major
    - tests/test_caret_zero.py::test_zero_minor
    - tests/test_caret_zero.py::test_all_zero
    - tests/test_caret_zero.py::test_the_case_in_the_old_test
    pass_to_pass:
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/constraints.py
      old: '        return version >= bound and version.release[0] == bound.release[0]'
      new: |2-
                fixed = next((index + 1 for index, number in enumerate(bound.release) if number), 3)
                return version >= bound and version.release[:fixed] == bound.release[:fixed]
- id: depot-false-cycle
  tags:
  - bug
  - medium
  user: |
    "log requires itself" but it doesn't

    log has no requirements at all. `install_order` started raising CycleError when we added a second plugin that uses it.
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_false_cycle.py: |
        import pytest
        from checks import same

        from depot import CycleError, install_order


        def order(**needs):
            index = {name: {"1.0.0": dict.fromkeys(needed, "*")} for name, needed in needs.items()}
            return install_order(index, dict.fromkeys(needs, "1.0.0"))


        def test_diamond():
            same(order(a="bc", b="d", c="d", d=""), ["d", "b", "c", "a"])


        def test_requirement_that_sorts_first():
            same(order(a="", b="a"), ["a", "b"])


        def test_real_cycles_are_still_found():
            for needs in [{"a": "a"}, {"a": "bc", "b": "", "c": "d", "d": "bc"}]:
                with pytest.raises(CycleError):
                    order(**needs)
    fail_to_pass:
    - tests/test_false_cycle.py::test_diamond
    - tests/test_false_cycle.py::test_requirement_that_sorts_first
    pass_to_pass:
    - tests/test_false_cycle.py::test_real_cycles_are_still_found
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/graph.py
      old: |2-
                if name in seen:
                    raise
      new: |2-
                if name in order:
                    return
                if name in seen:
                    raise
- id: depot-backtracking
  tags:
  - feature
  - medium
  user: |
    Conflict reported although a solution exists

    web 2.0.0 needs log ^2.0.0, web 1.5.0 needs log ^1.0.0, and our auth plugin needs log ^1.0.0. Asking for web and auth
    gives a Conflict, but web 1.5.0 would work, and pinning it by hand does. The resolver should go back and try older
    versions before it gives up. Whatever only the abandoned version needed must not end up installed.
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_backtracking.py: |
        import pytest
        from checks import same

        from depot import Conflict, resolve

        INDEX = {
            "web": {"2.0.0": {"http": "*", "log": "^2.0.0"}, "1.5.0": {"log": "^1.0.0"}, "1.0.0": {"log": "^1.0.0"}},
            "auth": {"1.0.0": {"log": "^1.0.0"}},
            "log": {"1.0.0": {}, "1.1.0": {}, "2.0.0": {}},
            "http": {"1.0.0": {}},
        }


        def test_older_version_and_no_leftovers():
            same(resolve(INDEX, {"web": "*", "auth": "*"}), {"web": "1.5.0", "auth": "1.0.0", "log": "1.1.0"})


        def test_earlier_requirement_has_the_first_pick():
            index = {"a": {"2.0.0": {"b": "1.0.0"}, "1.0.0": {}}, "b": {"2.0.0": {}, "1.0.0": {}}}
            same(resolve(index, {"a": "*", "b": "*"}), {"a": "2.0.0", "b": "1.0.0"})
            same(resolve(index, {"b": "*", "a": "*"}), {"a": "1.0.0", "b": "2.0.0"})


        def test_dead_end_far_down():
            index = {"a": {"2.0.0": {"b": "*"}, "1.0.0": {}}, "b": {"1.0.0": {"c": "*"}}, "c": {"1.0.0": {"gone": "*"}}}
            same(resolve(index, {"a": "*"}), {"a": "1.0.0"})


        def test_real_conflict():
            with pytest.raises(Conflict):
                resolve(INDEX, {"web": "^2.0.0", "auth": "*"})
    fail_to_pass:
    - tests/test_backtracking.py::test_older_version_and_no_leftovers
    - tests/test_backtracking.py::test_earlier_requirement_has_the_first_pick
    - tests/test_backtracking.py::test_dead_end_far_down
    pass_to_pass:
    - tests/test_backtracking.py::test_real_conflict
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/resolver.py
      old: |2-
            chosen, pending = {}, list(requirements.items())
            while pending:
                name, constraint = pending.pop(0)
                if name in chosen:
                    if not allows(constraint, chosen[name]):
                        raise Conflict(f"{name} {chosen[name]} does not meet {constraint}")
                    continue
                versions = candidates(index, name, constraint)
                if not versions:
                    raise Conflict(f"no version of {name} meets {constraint}")
                chosen[name] = versions[0]
                pending += index[name][versions[0]].items()
            return chosen
      new: |2-
            return _extend(index, {}, list(requirements.items()))


        def _extend(index, chosen, pending):
            if not pending:
                return chosen
            (name, constraint), *rest = pending
            if name in chosen:
                if not allows(constraint, chosen[name]):
                    raise Conflict(f"{name} {chosen[name]} does not meet {constraint}")
                return _extend(index, chosen, rest)
            problem = Conflict(f"no version of {name} meets {constraint}")
            for version in candidates(index, name, constraint):
                try:
                    return _extend(index, {**chosen, name: version}, [*rest, *index[name][version].items()])
                except Conflict as conflict:
                    problem = conflict
            raise problem
- id: depot-lockfile-by-hand
  tags:
  - bug
  - easy
  user: |
    Lock file breaks as soon as a human touches it

    A colleague on Windows saved depot.lock and now versions come back as `'1.4.1\r'`. I added a `# pinned, see ticket`
    comment and got "dictionary update sequence element #0 has length 1".

    `loads` should ignore blank lines, comments (also at the end of a line) and spaces around names and versions. For a line
    that really is broken, raise ValueError with "line N" in the message.
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_lockfile_by_hand.py: |
        import pytest
        from checks import same

        from depot import lockfile


        def test_windows():
            same(lockfile.loads("a==1.0.0\r\n\r\nb==2.0.0\r\n"), {"a": "1.0.0", "b": "2.0.0"})


        def test_comments_and_spaces():
            same(lockfile.loads("# b==1.0.0\n  \n a == 1.0.0  # why\n"), {"a": "1.0.0"})


        @pytest.mark.parametrize("line", ["log", "log==", "a==1==2"])
        def test_broken_line(line):
            with pytest.raises(ValueError, match="line 3"):
                lockfile.loads(f"# note\na==1.0.0\n{line}\n")
    fail_to_pass:
    - tests/test_lockfile_by_hand.py::test_windows
    - tests/test_lockfile_by_hand.py::test_comments_and_spaces
    - tests/test_lockfile_by_hand.py::test_broken_line[log]
    - tests/test_lockfile_by_hand.py::test_broken_line[log==]
    - tests/test_lockfile_by_hand.py::test_broken_line[a==1==2]
    pass_to_pass:
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/lockfile.py
      old: '    return dict(line.split("==") for line in text.split("\n") if line)'
      new: |2-
            chosen = {}
            for number, line in enumerate(text.splitlines(), 1):
                parts = [part.strip() for part in line.partition("#")[0].split("==")]
                if len(parts) == 2 and all(parts):
                    chosen[parts[0]] = parts[1]
                elif parts != [""]:
                    raise ValueError(f"line {number}: expected name==version")
            return chosen
- id: depot-alternatives
  tags:
  - feature
  - medium
  user: |
    Support ~ and || in constraints

    Plugins ported from npm use two things we can't read:

    - `~1.2.3`, meaning at least 1.2.3 but still 1.2.x
    - `^1.0.0 || ^3.0.0`, meaning either. Commas bind tighter, so `>=1.0.0, <1.5.0 || 2.0.0` is two alternatives.
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_alternatives.py: |
        from checks import same

        from depot import allows, resolve


        def test_tilde():
            same([allows("~1.2.3", v) for v in ["1.2.2", "1.2.3", "1.2.10", "1.3.0", "2.2.3"]], [False, True, True, False, False])


        def test_either():
            same([allows("^1.0.0 || ^3.0.0", v) for v in ["1.4.0", "2.0.0", "3.1.0"]], [True, False, True])


        def test_commas_bind_tighter():
            same([allows(">=1.0.0, <1.5.0||2.0.0", v) for v in ["1.4.0", "1.6.0", "2.0.0"]], [True, False, True])


        def test_resolving():
            same(resolve({"a": {"1.2.5": {}, "1.3.0": {}, "0.9.0": {}}}, {"a": "0.9.0 || ~1.2.0"}), {"a": "1.2.5"})
    fail_to_pass:
    - tests/test_alternatives.py::test_tilde
    - tests/test_alternatives.py::test_either
    - tests/test_alternatives.py::test_commas_bind_tighter
    - tests/test_alternatives.py::test_resolving
    pass_to_pass:
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/constraints.py
      old: '|<|\^)?'
      new: '|<|\^|~)?'
  - name: edit_file
    arguments:
      path: depot/constraints.py
      old: '    return all(_holds(clause.strip(), Version(version)) for clause in constraint.split(","))'
      new: |2-
            return any(
                all(_holds(clause.strip(), Version(version)) for clause in alternative.split(","))
                for alternative in constraint.split("||")
            )
  - name: edit_file
    arguments:
      path: depot/constraints.py
      old: '    return _COMPARE[sign]'
      new: |2-
            if sign == "~":
                return version >= bound and version.release[:2] == bound.release[:2]
            return _COMPARE[sign]
- id: depot-surprise-betas
  tags:
  - bug
  - medium
  - underspecified
  user:
    goal: |
      We keep getting betas

      `resolve` gave us log 2.1.0-beta.1 in production. That shouldn't normally happen, although there are cases where we do
      want a pre-release.
    facts:
      cases_for_a_prerelease: when the constraint itself mentions any pre-release version, take the newest that fits as today,
        and also when no stable version fits. allows() must not change
  world:
    repo: ../repos/depot
    limits:
      test_seconds: 60
    hidden:
      tests/test_surprise_betas.py: |
        from checks import same

        from depot import allows, resolve

        INDEX = {"log": {"1.0.0": {}, "2.0.0": {}, "2.1.0-beta.1": {}}}


        def pick(constraint):
            return resolve(INDEX, {"log": constraint})["log"]


        def test_stable_is_preferred():
            same([pick("*"), pick("^2.0.0")], ["2.0.0", "2.0.0"])


        def test_constraint_names_a_prerelease():
            same(pick(">=2.0.0-rc.1"), "2.1.0-beta.1")


        def test_nothing_else_fits():
            same(pick(">2.0.0"), "2.1.0-beta.1")


        def test_allows_is_unchanged():
            same(allows("^2.0.0", "2.1.0-beta.1"), True)
    fail_to_pass:
    - tests/test_surprise_betas.py::test_stable_is_preferred
    pass_to_pass:
    - tests/test_resolving.py::test_newest_that_fits
    - tests/test_resolving.py::test_conflict
    - tests/test_resolving.py::test_order
    - tests/test_resolving.py::test_cycle
    - tests/test_resolving.py::test_lockfile_round_trip
    - tests/test_resolving.py::test_changes
    - tests/test_surprise_betas.py::test_constraint_names_a_prerelease
    - tests/test_surprise_betas.py::test_nothing_else_fits
    - tests/test_surprise_betas.py::test_allows_is_unchanged
    - tests/test_versions.py::test_order
    - tests/test_versions.py::test_text
    - tests/test_versions.py::test_ranges
    - tests/test_versions.py::test_caret
  reference:
  - name: edit_file
    arguments:
      path: depot/resolver.py
      old: '    return sorted(fitting, key=Version, reverse=True)'
      new: |2-
            if "-" not in constraint:
                fitting = [version for version in fitting if not Version(version).prerelease] or fitting
            return sorted(fitting, key=Version, reverse=True)
