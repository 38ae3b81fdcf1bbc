#include "api/overrides.h"

#include "api/model_compiler.h"

namespace ingot::api {

std::shared_ptr<runtime::PlanSet> Overrides::plans_for(const std::set<std::string>& names) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<runtime::PlanSet>& plans = plans_[names];
  if (plans) return plans;
  auto compiler = std::make_unique<ModelCompiler>(recipe_, device_, progress_, names);
  Compiled compiled = compiler->compile_profiles();
  return plans = std::make_shared<runtime::PlanSet>(device_, std::move(compiled), std::move(compiler), progress_);
}

}  // namespace ingot::api
