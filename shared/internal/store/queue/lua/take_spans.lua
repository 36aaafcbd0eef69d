#!lua flags=allow-oom
-- Takes the oldest spans that lib/spans.lua has noted.
-- In: the most to give.
-- Out: each as JSON.
return call('LPOP', PREFIX .. 'spans', ARGV[2]) or {}
